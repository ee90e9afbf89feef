package globallimit

import (
	"slices"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

const (
	// maxTargetLength is that of a host name. "namespace/name" is shorter.
	maxTargetLength = 253
	// minCallInterval is less than any sidecar takes over a call, so a window that holds more is not believed.
	minCallInterval = time.Microsecond
)

// demand is a spec.Demand that has been checked, with the limit that it is for.
type demand struct {
	wanted, held, using float64
	size
}

// size is what a division needs to know of a limit's rule.
type size struct {
	grain grain
	// perSecond is 0 for a concurrency limit.
	perSecond float64
}

func sizeOf(l spec.RateLimit) size {
	if l.Concurrent {
		return size{grain: grain(max(l.Count, 1))}
	}
	return size{rateGrain, float64(l.Count) / l.Per.Std().Seconds()}
}

// window is a spec.Window that has been checked, with the rules that judge it.
type window struct {
	spec.Window
	rules spec.Breaker
}

func admitDemands(namespace string, claimed []spec.Demand, policyFor func(policy, target string) *spec.Policy) map[limitKey]demand {
	admitted := map[limitKey]demand{}
	for _, d := range claimed[:min(len(claimed), spec.MaxDemands)] {
		policy, route := routeFor(d.Policy, d.Target, d.Route, policyFor)
		if route == nil {
			continue
		}
		limits := route.RateLimits
		if d.Route == spec.DefaultRoute {
			limits = policy.RateLimits
		}
		if i := slices.IndexFunc(limits, func(l spec.RateLimit) bool { return l.Name == d.Name && l.Shared }); i >= 0 {
			admitted[limitKey{namespace, d.LimitID}] = demand{part(d.Wanted), part(d.Held), part(d.Using), sizeOf(limits[i])}
		}
	}
	return admitted
}

// part brings a number between 0 and 1. No pod can be given more than the whole, so wanting more says nothing.
func part(x float64) float64 {
	if x > 0 { // Which NaN is not.
		return min(x, 1)
	}
	return 0
}

func admitWindows(namespace string, claimed []spec.Window, policyFor func(policy, target string) *spec.Policy) map[circuitKey]window {
	admitted := map[circuitKey]window{}
	for _, w := range claimed[:min(len(claimed), spec.MaxWindows)] {
		if w.Key != "" || w.Endpoint.Addr().Zone() != "" || w.Host != "" && (w.Service != "" || w.Endpoint.IsValid()) {
			continue
		}
		policy, route := routeFor(w.Policy, w.Service+w.Host, w.Route, policyFor)
		if route == nil {
			continue
		}
		if rules := policy.RulesOf(route, time.Time{}).Breaker; rules != nil && rules.Shared && possible(w, rules.Window.Std()) {
			admitted[circuitKey{namespace, w.Policy, w.CircuitID}] = window{w, *rules}
		}
	}
	return admitted
}

func possible(w spec.Window, length time.Duration) bool {
	return min(w.Failures, w.Slow) >= 0 && max(w.Failures, w.Slow) <= w.Calls && int64(w.Calls) <= int64(length/minCallInterval)
}

// routeFor returns a nil route unless the sidecar is bound to the policy on that target, and the policy has the route.
func routeFor(policyName, target, name string, policyFor func(policy, target string) *spec.Policy) (*spec.Policy, *spec.Route) {
	if len(target) > maxTargetLength {
		return nil, nil
	}
	policy := policyFor(policyName, target)
	if policy == nil {
		return nil, nil
	}
	return policy, policy.RouteNamed(name)
}
