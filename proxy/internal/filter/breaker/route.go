package breaker

import (
	"sync"
	"sync/atomic"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// RouteBreakers is the circuits of one route to one target: the one for calls with no key, and one for each key.
// It is safe for concurrent use.
type RouteBreakers struct {
	id      spec.CircuitID
	group   *PolicyBreakers
	keyless *circuit
	keys    keys
	// notClosed counts the half-open circuits in ones and the open in oneOpens, so that one load tells of both.
	notClosed atomic.Int64

	historyMu sync.Mutex
	history   History
}

const oneOpen = 1 << 32

// NewRouteBreakers returns a route's circuits, all closed. Retire must follow.
func (g *PolicyBreakers) NewRouteBreakers(id spec.CircuitID, rules spec.Breaker) *RouteBreakers {
	f := &RouteBreakers{id: id, group: g, keys: keys{rules: rules}}
	f.keyless = newCircuit(f, keyless, rules)
	g.setShared(f, rules.Shared)
	return f
}

// SetRules applies a policy edit. Keyed circuits are kept unless the key itself changes.
func (f *RouteBreakers) SetRules(rules spec.Breaker) {
	f.keyless.setRules(rules)
	f.keys.setRules(rules)
	f.group.setShared(f, rules.Shared)
}

// Retire takes the circuits out of their group. Calls under way may still end on them.
func (f *RouteBreakers) Retire() {
	f.group.setShared(f, false)
	f.keyless.retire()
	f.keys.retire()
}

// State returns the worst state that any of the circuits is in.
func (f *RouteBreakers) State() spec.State {
	switch n := f.notClosed.Load(); {
	case n >= oneOpen:
		return spec.Open
	case n > 0:
		return spec.HalfOpen
	}
	return spec.Closed
}

// moved counts a circuit into its new state before it counts it out of the old, so State never sees it in neither.
func (f *RouteBreakers) moved(from, to spec.State) {
	f.count(to, 1)
	f.count(from, -1)
}

func (f *RouteBreakers) count(state spec.State, n int64) {
	switch state {
	case spec.Open:
		f.notClosed.Add(n * oneOpen)
	case spec.HalfOpen:
		f.notClosed.Add(n)
	case spec.Closed:
	}
}
