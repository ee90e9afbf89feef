package status

import (
	"fmt"
	"time"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/internal/cluster"
)

// withClusterBypass returns the facts with the policy as sidecars have it: carrying the cluster-wide bypass.
func withClusterBypass(facts *Facts) *Facts {
	if facts.Published == nil || facts.Bypass.Override == nil {
		return facts
	}
	sent, published := *facts, *facts.Published
	published.Rules.ClusterBypass, sent.Published = facts.Bypass.Override, &published
	return &sent
}

func (f *Facts) bypassed(now time.Time) bool { return f.Bypass.Override.InForce(now) }

// bypassedEnforcement amends the Enforced condition for the cluster-wide bypass. A policy that would not be enforced
// anyway keeps its own reason.
func bypassedEnforcement(facts *Facts, counts sidecarCounts, v condition) condition {
	if v.isTrue() && counts.states.Ignoring < int(counts.enforcing) {
		v.reason = v1alpha1.ReasonClusterBypass
		if facts.Published.Rules.Access == nil {
			v = no(v.reason, v.brief, "")
		}
	}
	notice := fmt.Sprintf("Every rule but access is off, by the %s. To end it, run `%s`.", facts.Bypass, cluster.BypassEndCommand())
	if counts.states.Ignoring > 0 {
		notice += " But " + counts.states.DescribeIgnoring() + "."
	}
	if v.message != "" {
		notice += " " + v.message
	}
	v.message = notice
	return v
}
