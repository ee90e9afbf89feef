package status

import (
	"fmt"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/internal/cluster"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

var reachTheFeed = fmt.Sprintf("Check that the pods can reach Service fusebox-operator on port %d "+
	"(under a default-deny NetworkPolicy, apply those in Fusebox's config/network), "+
	"and read the log of their %s container.", spec.FeedPort, v1alpha1.ProxyContainer)

func enforcement(facts *Facts, fleet fleet, ready verdict) verdict {
	switch {
	case fleet.enforcing > 0:
		return enforcing(facts, fleet)
	case fleet.silent > 0:
		brief, message := silence(fleet)
		return no(v1alpha1.ReasonSidecarsDisconnected, brief, message)
	case fleet.rejecting > 0:
		brief, message := rejection(fleet)
		return no(v1alpha1.ReasonRulesRejected, brief, message)
	case facts.Published == nil || !ready.holds():
		return ready
	case facts.LeftOut > 0:
		brief, message := crowding(facts)
		return no(v1alpha1.ReasonTooManyHostPolicies, brief, message)
	case facts.Published.Match.Server:
		return unserved(facts, &fleet.exposed)
	}
	v := uncalled(facts)
	if facts.NoEntrance > 0 {
		_, message := noEntrance(facts)
		v.message = message + " " + v.message
	}
	return v
}

func enforcing(facts *Facts, fleet fleet) verdict {
	v := yes(v1alpha1.ReasonEnforcing, fmt.Sprintf("Enforced by %s.", count(int(fleet.enforcing), "sidecar")))
	policy := &facts.Published.Rules
	if fleet.connectionsOnly(policy) {
		v.reason = v1alpha1.ReasonConnectionsOnly
	}
	if fleet.partial > 0 {
		v.reason = v1alpha1.ReasonPartlyEnforced
	}
	if policy.Observe {
		v = no(v1alpha1.ReasonObserveOnly, "observing only", fmt.Sprintf(
			"Observed by %s: calls are judged, but none is changed. To enforce the policy, remove mode.", count(int(fleet.enforcing), "sidecar")))
	}
	if fleet.connectionsOnly(policy) {
		v.message += " " + connectionsOnly(policy)
	}
	if !hasBreaker(policy) {
		v.message += " The policy has no breaker, so Closed means that its other rules are in force, whether or not they refuse calls."
	}
	if facts.Reach.MoreSpecific != "" {
		v.message += " " + outranked(facts)
	}
	if facts.NoEntrance > 0 {
		brief, message := noEntrance(facts)
		v.brief, v.message = brief, v.message+" "+message
	}
	if len(facts.Uncaptured) > 0 {
		v.brief = "capture failed in " + count(len(facts.Uncaptured), "pod")
		v.message += fmt.Sprintf(" Unprotected: %s, whose calls bypass the sidecar. Mend the cause and recreate each. Pod %s",
			v.brief, clip(facts.Uncaptured[0], maxPodText))
	}
	if gap := fleet.exposed.verdict(); gap.reason != "" {
		v.brief, v.message = gap.brief, v.message+" "+gap.message
	}
	if facts.LeftOut > 0 {
		brief, message := crowding(facts)
		v.brief, v.message = brief, v.message+" "+message
	}
	if fleet.partial > 0 {
		brief, message := ignorance(fleet)
		v.brief, v.message = brief, v.message+" "+message
	}
	if fleet.rejecting > 0 {
		brief, message := rejection(fleet)
		v.brief, v.message = brief, v.message+" "+message
	}
	if fleet.silent > 0 {
		brief, message := silence(fleet)
		v.brief, v.message = brief, v.message+" "+message
	}
	return v
}

func silence(fleet fleet) (brief, message string) {
	brief = fmt.Sprintf("%d of %s went silent", fleet.silent, count(int(fleet.silent+fleet.connected), "sidecar"))
	return brief, brief + ". A silent sidecar keeps its last rules. " + reachTheFeed
}

func rejection(fleet fleet) (brief, message string) {
	brief = fmt.Sprintf("%d of %s rejected the rules", fleet.rejecting, count(int(fleet.connected), "sidecar"))
	return brief, fmt.Sprintf("%s: %s. %s", brief, fleet.rejection, restartPods)
}

func crowding(facts *Facts) (brief, message string) {
	brief = "not sent to " + count(facts.LeftOut, "pod") + " with too many host policies"
	return brief, fmt.Sprintf("The policy is %s: a pod is sent at most %d, of %d KiB in all, and this one comes after them. "+
		"Join some under a wildcard host, or narrow some with callerSelector.", brief, cluster.MaxHostPolicies, cluster.MaxHostBytes>>10)
}
