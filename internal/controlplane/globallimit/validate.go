package globallimit

import (
	"slices"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

const (
	// maxTargetLength is that of a host name. "namespace/name" is shorter.
	maxTargetLength = 253
	// minCallInterval is less than any sidecar spends on a call, so a window with calls closer together than this is ignored.
	minCallInterval = time.Microsecond
)

// demand is a validated spec.Demand, with the size of its limit.
type demand struct {
	wanted, held, using float64
	limitSize
}

// limitSize is what dividing a limit needs to know of its rule.
type limitSize struct {
	resolution resolution
	// perSecond is 0 for a concurrency limit.
	perSecond float64
}

func sizeOf(l spec.RateLimit) limitSize {
	if l.Concurrent {
		return limitSize{resolution: resolution(max(l.Count, 1))}
	}
	return limitSize{rateResolution, float64(l.Count) / l.Per.Std().Seconds()}
}

// window is a validated spec.Window, with its breaker's rules.
type window struct {
	spec.Window
	rules spec.Breaker
}

// policyLookup returns a policy if the sidecar is bound to it for a target, and nil if not.
type policyLookup = func(policy, target string) *spec.Policy

func validDemands(namespace string, reported []spec.Demand, policyFor policyLookup) map[limitKey]demand {
	valid := map[limitKey]demand{}
	for _, d := range reported[:min(len(reported), spec.MaxDemands)] {
		policy, route := routeFor(d.Policy, d.Target, d.Route, policyFor)
		if route == nil {
			continue
		}
		limits := route.RateLimits
		if d.Route == spec.DefaultRoute {
			limits = policy.RateLimits
		}
		if i := slices.IndexFunc(limits, func(l spec.RateLimit) bool { return l.Name == d.Name && l.Shared }); i >= 0 {
			valid[limitKey{namespace, d.LimitID}] = demand{
				wanted: clampFraction(d.Wanted), held: clampFraction(d.Held), using: clampFraction(d.Using),
				limitSize: sizeOf(limits[i]),
			}
		}
	}
	return valid
}

// clampFraction brings a number between 0 and 1. No pod can be given more than the whole limit, so asking for more means nothing.
func clampFraction(x float64) float64 {
	if x > 0 { // This is false for NaN.
		return min(x, 1)
	}
	return 0
}

func validWindows(namespace string, reported []spec.Window, policyFor policyLookup) map[circuitKey]window {
	valid := map[circuitKey]window{}
	for _, w := range reported[:min(len(reported), spec.MaxWindows)] {
		twoTargets := w.Host != "" && (w.Service != "" || w.Endpoint.IsValid())
		if twoTargets || w.Key != "" || w.Endpoint.Addr().Zone() != "" {
			continue
		}
		policy, route := routeFor(w.Policy, w.Service+w.Host, w.Route, policyFor)
		if route == nil {
			continue
		}
		if rules := policy.RulesOf(route, time.Time{}).Breaker; rules != nil && rules.Shared && plausible(w, rules.Window.Std()) {
			valid[circuitKey{namespace, w.Policy, w.CircuitID}] = window{w, *rules}
		}
	}
	return valid
}

func plausible(w spec.Window, length time.Duration) bool {
	consistent := min(w.Failures, w.Slow) >= 0 && max(w.Failures, w.Slow) <= w.Calls
	return consistent && int64(w.Calls) <= int64(length/minCallInterval)
}

// routeFor returns a nil route unless the sidecar is bound to the policy on that target, and the policy has the route.
func routeFor(policyName, target, name string, policyFor policyLookup) (*spec.Policy, *spec.Route) {
	if len(target) > maxTargetLength {
		return nil, nil
	}
	policy := policyFor(policyName, target)
	if policy == nil {
		return nil, nil
	}
	return policy, policy.RouteNamed(name)
}
