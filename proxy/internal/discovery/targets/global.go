package targets

import (
	"slices"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// GlobalUsage returns the sidecar's part in the rules with scope: Namespace, and whether there is any such rule.
func (t *Table) GlobalUsage() (use spec.GlobalUsage, shared bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range t.policies {
		if !p.usable() || !p.blueprint.HasGlobalRules() {
			continue
		}
		shared = true
		use.Windows = append(use.Windows, p.group.Windows()...)
		for _, pools := range p.pools {
			use.Demands = append(use.Demands, pools.Limits().Demands()...)
		}
	}
	use.Trim()
	return use, shared
}

// ApplyGlobalUpdate takes the operator's leases and trips, or the leases that were saved. Those for rules that have gone are dropped.
func (t *Table) ApplyGlobalUpdate(orders spec.GlobalUpdate) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, lease := range orders.Leases {
		p := t.policies[lease.Policy]
		if !p.usable() {
			continue
		}
		if p.pools[lease.Target] == nil && !t.connected {
			t.restoreHost(p, lease.Target)
		}
		if pools := p.pools[lease.Target]; pools != nil {
			pools.Limits().Lease(lease)
		}
	}
	for _, trip := range orders.Trips {
		if p := t.policies[trip.Policy]; p != nil {
			p.group.Trip(trip)
		}
	}
}

// restoreHost makes a host's target ahead of its first call, so that a saved lease has somewhere to go.
func (t *Table) restoreHost(p *policy, name string) {
	bound := slices.ContainsFunc(*t.hosts.Load(), func(rule hostRule) bool { return rule.policy == p && rule.Matches([]byte(name)) })
	if bound && len(p.targets) <= MaxHostCircuits {
		p.target(spec.CircuitID{Host: name})
		p.indexHosts()
	}
}

// Leases returns the leases in force.
func (t *Table) Leases() (all []spec.Lease) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range t.policies {
		for _, pools := range p.pools {
			all = append(all, pools.Limits().Leases()...)
		}
	}
	return all
}
