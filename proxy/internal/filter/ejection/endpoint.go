package ejection

import (
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/filter"
	"github.com/fusebox-operator/fusebox/proxy/internal/filter/breaker"
	"github.com/fusebox-operator/fusebox/proxy/internal/uptime"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// endpoint is one pod's address, with its breaker behind a lock and a timer.
type endpoint struct {
	pool    *Pool
	address netip.AddrPort
	// load counts the calls and connections under way.
	load atomic.Int64

	mu      sync.Mutex
	breaker *breaker.Breaker
	// reviewed is the breaker's generation as the pool last saw it.
	reviewed uint64
	// alarm moves the breaker on when no call does.
	alarm   uptime.Alarm
	retired bool
}

// ticket is a call's claim to be counted by the breaker that admitted it, which is nil if none did.
type ticket struct {
	breaker.Ticket
	from *breaker.Breaker
}

func newEndpoint(pool *Pool, address netip.AddrPort, rules spec.Breaker) *endpoint {
	e := &endpoint{pool: pool, address: address, breaker: breaker.New(rules)}
	e.alarm = uptime.NewAlarm(e.tick)
	return e
}

func (e *endpoint) admit(t *ticket) (admitted bool) {
	now := e.lock()
	defer e.unlockAndSettle(now)
	if t.Ticket, admitted = e.breaker.Admit(now); admitted {
		t.from = e.breaker
	}
	return admitted
}

func (e *endpoint) streaming(t *ticket) {
	now := e.lock()
	defer e.unlockAndSettle(now)
	if t.from == e.breaker {
		e.breaker.Streaming(now, &t.Ticket)
	}
}

// end counts an outcome. Only a ticket's first is counted.
func (e *endpoint) end(t *ticket, outcome filter.Verdict) {
	now := e.lock()
	defer e.unlockAndSettle(now)
	if t.from == e.breaker {
		e.breaker.End(now, &t.Ticket, outcome)
	}
}

func (e *endpoint) tick() {
	defer e.unlockAndSettle(e.lock())
	e.alarm.Fired()
}

// news returns the breaker's state, and whether that has changed since it was last asked.
func (e *endpoint) news() (state spec.State, since time.Duration, trip breaker.Trip, changed bool) {
	defer e.unlock(e.lock())
	changed, e.reviewed = e.reviewed != e.breaker.Generation(), e.breaker.Generation()
	return e.breaker.State(), e.breaker.Since(), e.breaker.LastTrip(), changed
}

func (e *endpoint) setRules(rules spec.Breaker) {
	now := e.lock()
	defer e.unlock(now)
	e.breaker.SetRules(now, rules)
}

func (e *endpoint) reset(rules spec.Breaker) {
	defer e.unlock(e.lock())
	e.breaker, e.reviewed = breaker.New(rules), 0
}

func (e *endpoint) retire() {
	defer e.unlock(e.lock())
	e.retired = true
	e.alarm.Stop()
}

// lock reads the clock only once it holds the lock, so that the breaker never sees time go backwards.
func (e *endpoint) lock() (now time.Duration) {
	e.mu.Lock()
	now = uptime.Now()
	if e.breaker.State() == spec.Open {
		// No call asks for an ejected endpoint. Without this refused one, its breaker
		// would take a long ejection for idleness, and close with no probe.
		e.breaker.Admit(min(now, e.breaker.NextChange()-1))
	}
	e.breaker.Advance(now)
	return now
}

func (e *endpoint) unlock(now time.Duration) {
	defer e.mu.Unlock()
	e.alarm.Set(now, e.breaker.NextChange())
}

// unlockAndSettle is unlock for those who do not hold the pool's lock.
func (e *endpoint) unlockAndSettle(now time.Duration) {
	changed := e.reviewed != e.breaker.Generation() && !e.retired
	e.unlock(now)
	if changed {
		e.pool.settle(e)
	}
}
