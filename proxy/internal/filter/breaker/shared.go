package breaker

import (
	"maps"
	"slices"
	"sync/atomic"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// spell is the time from one closing of a circuit to the next, as the operator knows it.
type spell struct {
	number uint64
	// trips is how often the circuit had opened when the spell began.
	trips int
	// spent is set once a shared trip has used the window's failures, which must not cause another.
	spent bool
}

// spells numbers them across circuits, so that an order for one that was retired means nothing to its successor.
var spells atomic.Uint64

// Windows returns what the circuits with scope: Namespace hold, in no order. An empty one says that it wants to hear of a trip.
func (g *PolicyBreakers) Windows() (windows []spec.Window) {
	g.mu.Lock()
	shared := slices.Collect(maps.Values(g.shared))
	g.mu.Unlock()
	for _, c := range shared {
		if window, counts := c.window(); counts {
			windows = append(windows, window)
		}
	}
	return windows
}

// Trip opens a circuit on the word of its namespace, unless it has opened since the window that the operator saw.
func (g *PolicyBreakers) Trip(trip spec.SharedTrip) {
	g.mu.Lock()
	c := g.shared[trip.CircuitID]
	g.mu.Unlock()
	if c == nil {
		return
	}
	now := c.lock()
	defer c.unlock(now)
	if c.currentSpell().number == trip.Generation {
		c.spell.spent = true
		c.breaker.Open(now, trip.Rule, trip.Cause)
	}
}

func (g *PolicyBreakers) setShared(f *RouteBreakers, shared bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if shared {
		g.shared[f.id] = f.keyless
	} else if g.shared[f.id] == f.keyless {
		delete(g.shared, f.id)
	}
}

func (c *circuit) currentSpell() spell {
	trips := c.breaker.LastTrip().Number
	if c.breaker.State() != spec.Closed {
		trips-- // That trip is part of this spell.
	}
	if c.spell.number == 0 || c.spell.trips != trips {
		c.spell = spell{number: spells.Add(1), trips: trips}
	}
	return c.spell
}

// window goes on counting after the circuit has opened by itself. Busy pods do that first, and with their
// failures gone the quiet ones would never hear.
func (c *circuit) window() (w spec.Window, counts bool) {
	now := c.lock()
	defer c.unlock(now)
	w = spec.Window{Policy: c.family.group.policy, CircuitID: c.family.id, Generation: c.currentSpell().number}
	w.Calls, w.Failures, w.Slow = c.breaker.Window(now)
	if c.breaker.State() != spec.Closed {
		return w, !c.spell.spent && w.Calls > 0
	}
	w.Recovered = c.spell.trips > 0 && now-c.breaker.Since() < c.breaker.Rules().Window.Std()
	return w, true
}
