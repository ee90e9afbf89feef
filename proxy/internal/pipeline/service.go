package pipeline

import (
	"maps"
	"net/netip"
	"sync"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/filter/breaker"
	"github.com/fusebox-operator/fusebox/proxy/internal/filter/bulkhead"
	"github.com/fusebox-operator/fusebox/proxy/internal/filter/ejection"
	"github.com/fusebox-operator/fusebox/proxy/internal/filter/fallback"
	"github.com/fusebox-operator/fusebox/proxy/internal/filter/ratelimit"
	"github.com/fusebox-operator/fusebox/proxy/internal/filter/retry"
	"github.com/fusebox-operator/fusebox/proxy/internal/uptime"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// ServiceState is what all calls to one Service or host draw on, whichever of its addresses they dial. It outlives policy edits.
type ServiceState struct {
	service string
	group   *breaker.PolicyBreakers
	retries retry.Budget
	limits  *ratelimit.Set

	mu sync.Mutex
	// Both are by the name of the route that owns the rule.
	bulkheads     map[string]*bulkhead.Pool
	fallbackSlots map[string]*fallback.Slots
	ejection      *ejection.Pool
	// retired is what the targets that have gone had counted, by route, so that no sum falls when an address is dropped.
	retired map[string]*Counted
	// drainedAt is when a report last took the pools' figures, and busyUntil when the last call that it saw leaves the operator's window.
	drainedAt, busyUntil time.Duration
}

// NewServiceState returns empty pools. Use must come before any pipeline is built on them, and Close must follow.
func NewServiceState(policy, service string, group *breaker.PolicyBreakers) *ServiceState {
	return &ServiceState{
		service: service, group: group, limits: ratelimit.NewSet(policy, service), drainedAt: uptime.Now(),
		bulkheads: map[string]*bulkhead.Pool{}, fallbackSlots: map[string]*fallback.Slots{}, retired: map[string]*Counted{},
	}
}

// Limits returns the rate limits.
func (p *ServiceState) Limits() *ratelimit.Set { return p.limits }

// Use resizes the pools for an effective policy, and drops those that it has no use for.
func (p *ServiceState) Use(b *EffectivePolicy) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.limits.Use(b.policy)
	for owner, pool := range p.bulkheads {
		if r := b.route(owner); r != nil && r.Bulkhead != nil && r.bulkheadOwner == owner {
			pool.SetRules(*r.Bulkhead)
		} else {
			delete(p.bulkheads, owner)
		}
	}
	maps.DeleteFunc(p.fallbackSlots, func(owner string, _ *fallback.Slots) bool { return b.route(owner) == nil })
	for name, counted := range p.retired {
		if r := b.route(name); r == nil {
			delete(p.retired, name)
		} else if r.keptBreaker == nil {
			counted.History = breaker.History{}
		}
	}
	switch rules := b.policy.Ejection; {
	case rules == nil:
		p.closeEjection()
	case p.ejection == nil:
		p.ejection = ejection.NewPool(p.service, *rules, p.group.Ejection)
	default:
		p.ejection.SetRules(*rules)
	}
}

// SetEndpoints says where each of the Service's addresses leads.
func (p *ServiceState) SetEndpoints(endpoints map[netip.AddrPort][]netip.AddrPort) {
	if pool := p.endpoints(); pool != nil {
		pool.SetEndpoints(endpoints)
	}
}

// Ejected returns the endpoints that are out or being probed.
func (p *ServiceState) Ejected() []spec.Circuit {
	if pool := p.endpoints(); pool != nil {
		return pool.Ejected()
	}
	return nil
}

// BulkheadStats is the use of one bulkhead. Its ID names the route that owns it.
type BulkheadStats struct {
	Policy                  string
	ID                      spec.CircuitID
	InFlight, Queued, Limit int
}

// Bulkheads returns the use of each bulkhead that has had a call.
func (p *ServiceState) Bulkheads(policy string) (all []BulkheadStats) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for owner, pool := range p.bulkheads {
		stats := BulkheadStats{Policy: policy, ID: spec.CircuitID{Service: p.service, Route: owner}}
		stats.InFlight, stats.Queued, stats.Limit = pool.Use()
		all = append(all, stats)
	}
	return all
}

// Close stops the pools' timers. Calls under way may still end on them.
func (p *ServiceState) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closeEjection()
}

func (p *ServiceState) closeEjection() {
	if p.ejection != nil {
		p.ejection.Close()
		p.ejection = nil
	}
}

func (p *ServiceState) endpoints() *ejection.Pool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.ejection
}

func (p *ServiceState) bulkhead(r *routeRules) *bulkhead.Pool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.bulkheads[r.bulkheadOwner] == nil {
		p.bulkheads[r.bulkheadOwner] = bulkhead.NewPool(*r.Bulkhead)
	}
	return p.bulkheads[r.bulkheadOwner]
}

func (p *ServiceState) slots(r *routeRules) *fallback.Slots {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.fallbackSlots[r.fallbackOwner] == nil {
		p.fallbackSlots[r.fallbackOwner] = new(fallback.Slots)
	}
	return p.fallbackSlots[r.fallbackOwner]
}
