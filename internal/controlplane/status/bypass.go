package status

import (
	"fmt"
	"time"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/internal/cluster"
)

// asSent returns the facts with the policy as sidecars have it: carrying the cluster-wide bypass.
func asSent(facts *Facts) *Facts {
	if facts.Published == nil || facts.Bypass.Override == nil {
		return facts
	}
	sent, published := *facts, *facts.Published
	published.Rules.ClusterBypass, sent.Published = facts.Bypass.Override, &published
	return &sent
}

func (f *Facts) bypassed(now time.Time) bool { return f.Bypass.Override.InForce(now) }

// bypassedEnforcement keeps the reason of a policy that would not be enforced anyway.
func bypassedEnforcement(facts *Facts, fleet fleet, v verdict) verdict {
	if v.holds() && fleet.states.Ignoring < int(fleet.enforcing) {
		v.reason = v1alpha1.ReasonClusterBypass
		if facts.Published.Rules.Access == nil {
			v = no(v.reason, v.brief, "")
		}
	}
	notice := fmt.Sprintf("Every rule but access is off, by the %s. To end it, run `%s`.", facts.Bypass, cluster.BypassEndCommand())
	if fleet.states.Ignoring > 0 {
		notice += " But " + fleet.states.DescribeIgnoring() + "."
	}
	if v.message != "" {
		notice += " " + v.message
	}
	v.message = notice
	return v
}
