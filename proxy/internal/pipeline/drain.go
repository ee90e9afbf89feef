package pipeline

import (
	"github.com/fusebox-operator/fusebox/proxy/internal/telemetry/counters"
	"github.com/fusebox-operator/fusebox/proxy/internal/uptime"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// Drain adds to a report the calls that are new since the last.
func (t *Target) Drain(into *counters.Report) {
	t.mu.Lock()
	defer t.mu.Unlock()
	policy := t.current.Load().policy
	for name, kept := range t.routes {
		if kept.counters.Drain(t.pools.statsID(policy, name), into) {
			t.pools.noteBusy()
		}
	}
}

// Drain adds the use of the bulkheads and the limits to a report, after all of their targets have been drained into it.
func (p *ServiceState) Drain(policy *spec.Policy, into *counters.Report) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := uptime.Now()
	// Calls that piled up while the feed was down would show as one second's.
	stale := now-p.drainedAt > spec.StatsWindow
	p.drainedAt = now
	p.limits.Drain(func(route string, use spec.LimitUse) {
		if !stale {
			into.AddLimit(p.statsID(policy, route), use)
		}
	})
	if now >= p.busyUntil {
		return // An idle sidecar reports nothing.
	}
	for owner, pool := range p.bulkheads {
		running, queued, limit := pool.Use()
		into.SetBulkhead(p.statsID(policy, owner), spec.BulkheadUse{Running: uint64(running), Queued: uint64(queued), Limit: uint64(limit)})
	}
}

func (p *ServiceState) noteBusy() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.busyUntil = uptime.Now() + spec.StatsWindow
}

func (p *ServiceState) statsID(policy *spec.Policy, route string) spec.StatsID {
	return spec.StatsID{Policy: policy.Name, Target: p.service, Route: route, Inbound: policy.Server}
}
