package overview

import (
	"github.com/fusebox-operator/fusebox/internal/hystrix"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// events yields the board as Turbine would. The format cannot say that a state is not known, so a silent pod counts
// as open if it last was and is otherwise left out, as is a circuit with no pod that can be heard.
func (b *board) events(f filter, yield func(hystrix.Event) bool) {
	var bulkheads []*hystrix.Bulkhead
	byOwner := map[CircuitID]*hystrix.Bulkhead{}
	for _, t := range b.tiles {
		if !f.keeps(t) || t.Hosts == t.Silent {
			continue
		}
		hosts := t.Hosts - t.Silent + t.silentTripped
		if !yield(hystrix.Circuit{
			Policy: t.rules, Target: t.Target, Route: t.Route, Hosts: hosts, Open: t.Open + t.HalfOpen + t.silentTripped,
			Outcomes: t.outcomes, Fallbacks: t.Fallbacks, Latency: t.latency, InFlight: t.InFlight,
		}) {
			return
		}
		owner := CircuitID{t.Policy, t.Target, hystrix.BulkheadOwner(t.rules, t.Route)}
		if owner.Route == "" {
			continue
		}
		if byOwner[owner] == nil {
			byOwner[owner] = &hystrix.Bulkhead{Policy: t.rules, Target: t.Target, Route: owner.Route, Hosts: t.Hosts - t.Silent}
			bulkheads = append(bulkheads, byOwner[owner])
		}
		if t.Bulkhead != nil {
			byOwner[owner].BulkheadUse = spec.BulkheadUse(*t.Bulkhead)
		}
		for e, n := range t.outcomes {
			byOwner[owner].Outcomes[e] += n
		}
	}
	for _, bulkhead := range bulkheads {
		if !yield(*bulkhead) {
			return
		}
	}
}
