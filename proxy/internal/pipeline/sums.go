package pipeline

import (
	"github.com/fusebox-operator/fusebox/proxy/internal/filter/breaker"
	"github.com/fusebox-operator/fusebox/proxy/internal/telemetry/counters"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// SumID names one route to one Service or host. Pods' own addresses count under their Service, since they come and go.
type SumID struct{ Policy, Target, Route string }

// Sums holds the default routes, and each other that has been called.
type Sums map[SumID]*Sum

// Sum is the figures of one route, over all of its target's addresses.
type Sum struct {
	Rules *spec.Policy
	Mode  Mode
	// State is the worst of the route's circuits, and empty if it has no breaker.
	State    spec.State
	InFlight uint64
	Counted
}

// Counted is the figures that only grow.
type Counted struct {
	counters.Totals
	breaker.History
}

// Mode says how far a route's rules decide what becomes of its calls.
type Mode string

// The last three are overrides, in the words of a policy's status.
const (
	Enforced     Mode = "Enforced"
	Observed     Mode = "Observed"
	ForcedOpen   Mode = "ForcedOpen"
	ForcedClosed Mode = "ForcedClosed"
	Bypassed     Mode = "Bypassed"
)

func (r *routeRules) mode() Mode {
	switch {
	case r.bypassed:
		return Bypassed
	case r.passive:
		return Observed
	case r.overridden(spec.ForceOpen):
		return ForcedOpen
	case r.overridden(spec.ForceClosed):
		return ForcedClosed
	}
	return Enforced
}

func (s Sums) of(b *EffectivePolicy, target, route string) *Sum {
	id := SumID{b.policy.Name, target, route}
	if s[id] == nil {
		r := b.route(route)
		if s[id] = (&Sum{Rules: b.policy, Mode: r.mode()}); r.keptBreaker != nil {
			s[id].State = spec.Closed
		}
	}
	return s[id]
}

// AddTo adds the target's figures to sums.
func (t *Target) AddTo(sums Sums) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for name, kept := range t.routes {
		sum := sums.of(t.current.Load().EffectivePolicy, t.pools.service, name)
		if sum.InFlight += kept.addTo(&sum.Counted); kept.family == nil {
			continue
		}
		if state := kept.family.State(); state != spec.Closed && sum.State != spec.Open {
			sum.State = state
		}
	}
}

// AddTo adds the figures of the targets that have been retired to sums. b is the effective policy in use.
func (p *ServiceState) AddTo(sums Sums, b *EffectivePolicy) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for name, counted := range p.retired {
		sum := sums.of(b, p.service, name)
		sum.Totals.Add(&counted.Totals)
		sum.History.Add(counted.History)
	}
}

func (p *ServiceState) inherit(route string, kept *routeState) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.retired[route] == nil {
		p.retired[route] = new(Counted)
	}
	kept.addTo(p.retired[route])
}

func (r *routeState) addTo(sum *Counted) (inFlight uint64) {
	if r.family != nil {
		r.family.AddTo(&sum.History)
	}
	return r.counters.AddTo(&sum.Totals)
}
