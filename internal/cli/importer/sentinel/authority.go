package sentinel

import (
	"slices"
	"strings"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/internal/cli/importer/source"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// isAuthority looks for every sign of another kind, so that a limit which has lost its count is not taken for an allow list.
func isAuthority(rule *source.Value) bool {
	hasOtherKindsField := rule.Has("count", "grade", "controlBehavior", "refResource", "clusterMode", "clusterConfig",
		"warmUpPeriodSec", "maxQueueingTimeMs", "timeWindow", "paramIdx", "intervalSec", "resourceMode")
	return rule.Get("strategy").Number(0) != chain && !hasOtherKindsField
}

// authorityRules come last, since an allow list must know which callers the flow rules name.
func (in *importer) authorityRules() {
	taken := map[*v1alpha1.Rules]bool{}
	for _, rule := range in.authority {
		deny := enumIndex(rule.Get("strategy"), 0, 2) == 1
		origins := strings.FieldsFunc(rule.Get("limitApp").Text(), func(c rune) bool { return c == ',' })
		origins = slices.DeleteFunc(origins, func(origin string) bool { return strings.TrimSpace(origin) == "" })
		r, ok := in.resourceOf(rule)
		switch {
		case !ok:
			continue
		case len(origins) == 0 || len(origins) == 1 && origins[0] == "default":
			invalid(rule, "it has neither a count nor a list of origins")
			continue
		case len(origins) > spec.MaxAccessCallers || r.outbound:
			rule.NotImported("a policy lists up to %d callers, of inbound calls: name their namespaces in access", spec.MaxAccessCallers)
			continue
		}
		at, ok := in.place(rule, r, v1alpha1.EnforceAtServer)
		if !ok {
			continue
		}
		if taken[at.rules()] {
			rule.NotImported("%.80q already has an authority rule: join their lists", r.name)
			continue
		}
		taken[at.rules()] = true
		var callers []v1alpha1.Caller
		for _, origin := range origins {
			if caller := in.caller(strings.TrimSpace(origin)); !slices.Contains(callers, caller) {
				callers = append(callers, caller)
			}
		}
		in.restrict(rule, at, callers, deny)
	}
}

func (in *importer) restrict(rule *source.Value, at placement, callers []v1alpha1.Caller, deny bool) {
	if !deny {
		rule.Note("Sentinel passed calls with no origin, but this refuses every client that is not listed: " +
			"add the ingress controller and other such callers")
	}
	switch {
	case at.route != nil:
		in.restrictRoute(rule, at, callers, deny)
	case deny:
		at.policy.Spec.Access = &v1alpha1.Access{Deny: callers}
	default:
		at.policy.Spec.Access = &v1alpha1.Access{Allow: callers}
	}
}

// restrictRoute refuses with limits of 0, since access would close the Service's other routes too.
func (in *importer) restrictRoute(rule *source.Value, at placement, listed []v1alpha1.Caller, deny bool) {
	var limits []v1alpha1.RateLimit
	denied := listed
	if !deny {
		denied = nil
		for _, limit := range slices.Concat(at.policy.Spec.RateLimits, at.route.RateLimits) {
			// A caller that some limit names is none of otherCallers.
			for _, caller := range limit.Callers {
				if !slices.Contains(listed, caller) && !slices.Contains(denied, caller) {
					denied = append(denied, caller)
				}
			}
			if limit.OtherCallers {
				rule.Note("the callers that it allows are no longer among the flow rule's other callers: " +
					"give the limit named allowed that rule's count")
			}
		}
		for callers := range slices.Chunk(listed, spec.MaxLimitCallers) {
			limits = append(limits, v1alpha1.RateLimit{Name: "allowed", Concurrent: new(int32(spec.MaxConcurrent)), Callers: callers})
		}
		limits = append(limits, v1alpha1.RateLimit{Name: "not-allowed", Requests: new(int32(0)), OtherCallers: true})
	}
	for callers := range slices.Chunk(denied, spec.MaxLimitCallers) {
		limits = append(limits, v1alpha1.RateLimit{Name: "denied", Requests: new(int32(0)), Callers: callers})
	}
	if len(at.route.RateLimits)+len(limits) > spec.MaxRateLimits {
		rule.NotImported("a route holds %d limits: join some of this resource's flow rules", spec.MaxRateLimits)
		return
	}
	for _, limit := range limits {
		in.addLimit(rule, at, limit)
	}
	rule.Note("access is for a whole Service, so route %s refuses with limits of 0, which a bypass turns off: to have access, "+
		"give its resource the path /** with --route", at.route.Name)
}
