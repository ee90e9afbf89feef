package pipeline

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/filter"
	"github.com/fusebox-operator/fusebox/proxy/internal/filter/breaker"
	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/internal/telemetry/counters"
	"github.com/fusebox-operator/fusebox/proxy/internal/uptime"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// Target is one Service, pod or host under one policy: its circuits, which outlive edits, and the pipeline now in force.
// It is safe for concurrent use.
type Target struct {
	id      spec.CircuitID
	group   *breaker.PolicyBreakers
	pools   *ServiceState
	current atomic.Pointer[pipeline]

	mu      sync.Mutex
	routes  map[string]*routeState
	retired bool
	// calls is how many calls had ended when IdleFor last saw that number change, at calledAt.
	calls    uint64
	calledAt time.Duration
}

type routeState struct {
	// family is nil for a route with no breaker.
	family   *breaker.RouteBreakers
	counters counters.Counters
}

// NewTarget returns a target whose circuits are closed. Retire must follow.
func NewTarget(id spec.CircuitID, b *EffectivePolicy, group *breaker.PolicyBreakers, pools *ServiceState) *Target {
	t := &Target{id: id, group: group, pools: pools, routes: map[string]*routeState{}, calledAt: uptime.Now()}
	t.Use(b)
	return t
}

// Use puts an effective policy in force. Calls under way finish under the one before.
func (t *Target) Use(b *EffectivePolicy) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for name, kept := range t.routes {
		r := b.route(name)
		if t.keepCircuits(kept, r); r == nil {
			delete(t.routes, name)
		}
	}
	for i := range b.routes {
		// A shared trip must find the circuit of a route that this pod has not called yet.
		if r := &b.routes[i]; r.name == spec.DefaultRoute || r.sharesTrips() && !t.Endpoint() {
			t.state(r)
		}
	}
	t.current.Store(&pipeline{EffectivePolicy: b, target: t, chains: make([]atomic.Pointer[filter.Filter], len(b.routes))})
}

// state returns a route's state, which is made when the route is first called: most routes to most pods never are.
func (t *Target) state(r *routeRules) *routeState {
	if t.routes[r.name] == nil {
		t.routes[r.name] = new(routeState)
		t.keepCircuits(t.routes[r.name], r)
	}
	return t.routes[r.name]
}

func (t *Target) keepCircuits(kept *routeState, r *routeRules) {
	switch wanted := r != nil && r.keptBreaker != nil; {
	case wanted && kept.family != nil:
		kept.family.SetRules(*r.keptBreaker)
	case wanted:
		id := t.id
		id.Route = r.name
		kept.family = t.group.NewRouteBreakers(id, *r.keptBreaker)
	case kept.family != nil:
		kept.family.Retire()
		kept.family = nil
	}
}

// Retire drops the circuits. Calls under way may still end on them.
func (t *Target) Retire() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.retired = true
	for name, kept := range t.routes {
		t.pools.inherit(name, kept)
		t.keepCircuits(kept, nil)
	}
}

// IdleFor returns how long no call has ended, as far as the calls to IdleFor can tell.
func (t *Target) IdleFor(now time.Duration) time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	var calls uint64
	for _, kept := range t.routes {
		counts := kept.counters.Load()
		calls += counts.Successes + counts.Failures + counts.Ignored + counts.Refused
	}
	if calls != t.calls {
		t.calls, t.calledAt = calls, now
	}
	return now - t.calledAt
}

// ID names the target, with no route or key.
func (t *Target) ID() spec.CircuitID { return t.id }

// ServiceState returns what the target draws on.
func (t *Target) ServiceState() *ServiceState { return t.pools }

// Handler returns the pipeline in force.
func (t *Target) Handler() protocol.Handler { return t.current.Load() }

// PerConnection reports whether the policy forbids looking at the protocol.
func (t *Target) PerConnection() bool { return t.current.Load().policy.Protocol == spec.ProtocolTCP }

// Endpoint reports whether the target is one pod, called by its own address.
func (t *Target) Endpoint() bool { return t.id.Endpoint.IsValid() }

// SeesRequests reports whether the policy has judged HTTP, and so may take a bare connect for no proof of health.
func (t *Target) SeesRequests() bool { return t.group.SeesRequests() }

// MayDialAhead reports whether a new connection may be dialled before its first call has been judged.
func (t *Target) MayDialAhead() bool {
	p := t.current.Load()
	return p.passive || !p.choosesUpstream && t.Closed()
}

// Closed reports whether all of the target's circuits are.
func (t *Target) Closed() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, kept := range t.routes {
		if kept.family != nil && kept.family.State() != spec.Closed {
			return false
		}
	}
	return true
}
