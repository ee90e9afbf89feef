// Package breaker is the breaker's filter. A Circuit puts one state machine behind a lock and a timer, a RouteBreakers is
// the circuits of one route, and a Group is those of one policy, which it reports on. They outlive policy edits;
// filters, which hold rules, do not.
package breaker

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/internal/uptime"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// circuit is one breaker. It is safe for concurrent use.
type circuit struct {
	family *RouteBreakers
	// users counts the calls under way on a keyed circuit, and recent is its mark against eviction.
	users  atomic.Int32
	recent bool
	// judgesRequests is set once the circuit has admitted HTTP, and so has better evidence than a bare connect.
	judgesRequests atomic.Bool
	// closedIn is the breaker's generation while it is closed, and otherwise 0. It admits the common call without the lock.
	closedIn atomic.Uint64

	mu      sync.Mutex
	kind    keyKind
	hash    spec.KeyHash
	breaker *Breaker
	refusal *protocol.Message
	// alarm moves the circuit on when no call does.
	alarm   uptime.Alarm
	retired bool
	spell   spell
	// What the family and the group have been told so far.
	state           spec.State
	generation      uint64
	trips, verdicts int
}

type keyKind uint8

const (
	keyless keyKind = iota
	keyed
	overflow
)

func newCircuit(family *RouteBreakers, kind keyKind, rules spec.Breaker) *circuit {
	c := &circuit{family: family, kind: kind, breaker: New(rules), state: spec.Closed}
	c.alarm, c.generation = uptime.NewAlarm(c.tick), c.breaker.Generation()
	c.closedIn.Store(c.generation)
	return c
}

func (c *circuit) id() spec.CircuitID {
	id := c.family.id
	switch c.kind {
	case keyed:
		id.Key = c.hash.String()
	case overflow:
		id.Key = spec.OverflowKey
	case keyless:
	}
	return id
}

func (c *circuit) setRules(rules spec.Breaker) {
	now := c.lock()
	defer c.unlock(now)
	c.breaker.SetRules(now, rules)
}

// recycle gives the circuit to another key, if it has nothing worth remembering.
func (c *circuit) recycle(hash spec.KeyHash) bool {
	now := c.lock()
	defer c.unlock(now)
	if !c.breaker.Recycle(now) {
		return false
	}
	c.hash = hash
	return true
}

// retire takes the circuit out of its family and group. Calls under way may still end on it.
func (c *circuit) retire() {
	defer c.unlock(c.lock())
	c.alarm.Stop()
	if !c.retired {
		c.retired = true
		c.family.moved(c.state, spec.Closed)
		c.family.group.forget(c)
	}
}

// admit returns a refusal with no Message if the call may go ahead.
func (c *circuit) admit(ticket *Ticket) protocol.Refusal {
	if generation := c.closedIn.Load(); generation != 0 {
		*ticket = ClosedTicket(generation)
		return protocol.Refusal{}
	}
	now := c.lock()
	defer c.unlock(now)
	var admitted bool
	if *ticket, admitted = c.breaker.Admit(now); admitted {
		return protocol.Refusal{}
	}
	return c.refuse(now)
}

func (c *circuit) refuse(now time.Duration) protocol.Refusal {
	if c.breaker.State() == spec.Open {
		return protocol.Refusal{Message: c.refusal, RetryAfter: c.breaker.NextChange() - now}
	}
	return protocol.Refusal{Message: c.refusal}
}

// lock reads the clock only once it holds the lock, so that the breaker never sees time go backwards.
func (c *circuit) lock() (now time.Duration) {
	c.mu.Lock()
	now = uptime.Now()
	c.breaker.Advance(now)
	return now
}

func (c *circuit) unlock(now time.Duration) {
	defer c.mu.Unlock()
	if c.generation != c.breaker.Generation() {
		c.generation = c.breaker.Generation()
		if c.breaker.State() == spec.Closed {
			c.closedIn.Store(c.generation)
		} else {
			c.closedIn.Store(0)
		}
		c.announce()
	}
	c.alarm.Set(now, c.breaker.NextChange())
}

func (c *circuit) tick() {
	defer c.unlock(c.lock())
	c.alarm.Fired()
}

func (c *circuit) announce() {
	trip, verdict := c.breaker.LastTrip(), c.breaker.LastProbe()
	change := transition{
		Circuit: spec.Circuit{
			CircuitID: c.id(),
			State:     c.breaker.State(),
			Since:     uptime.Wall(c.breaker.Since()),
			Trip:      spec.Trip{Time: uptime.Wall(trip.At), Rule: trip.Rule, Cause: trip.Cause},
		},
		tripped: trip.Number != c.trips,
	}
	if change.tripped {
		detail := fmt.Sprintf("the circuit to %s is open: %s", change.CircuitID, trip.Cause)
		c.refusal = protocol.NewMessage(protocol.CircuitOpen, c.family.group.policy, trip.Rule, detail)
	}
	if verdict.Number != c.verdicts {
		change.probe = &spec.Probe{Time: uptime.Wall(verdict.At), Succeeded: verdict.Succeeded}
	}
	if !c.retired {
		c.family.moved(c.state, change.State)
		c.family.remember(&change)
		c.family.group.record(c, change)
	}
	c.state, c.trips, c.verdicts = change.State, trip.Number, verdict.Number
}
