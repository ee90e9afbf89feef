package breaker

import (
	"sync"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/filter"
	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// Filter admits calls to a route's circuits and counts their outcomes.
type Filter struct {
	Breakers *RouteBreakers
	Rules    *spec.Breaker
	// ForcedClosed forwards, uncounted, the calls that the breaker would refuse.
	ForcedClosed bool
	// Observing keeps a probe on the connection that it would have had with no policy.
	Observing bool
	Next      filter.Filter
}

// Serve implements filter.Filter.
func (f *Filter) Serve(x protocol.Exchange, rc filter.Context) (result filter.Result) {
	a := admissions.Get().(*admission)
	defer admissions.Put(a)
	a.circuit, a.outer = f.Breakers.keyless, rc.Progress
	if key := f.Rules.Key; key != nil {
		if value, found := rc.Key(a.scratch[:0], *key, x); found {
			a.circuit = f.Breakers.keys.acquire(f.Breakers, spec.HashKey(value))
			defer a.circuit.users.Add(-1)
		}
	}
	if refusal := a.circuit.admit(&a.ticket); refusal.Message != nil {
		if f.ForcedClosed {
			return f.Next.Serve(x, rc)
		}
		return filter.Result{Refusal: refusal}
	}
	// Deferred, so that a panic further on is an ignored call and returns a probe's slot.
	defer func() { a.end(result.Verdict) }()
	rc.Progress, rc.Probe = a, a.ticket.Probe()
	rc.Fresh = rc.Fresh || rc.Probe && !f.Observing
	kind := x.Info().Kind
	if kind == protocol.HTTP && !a.circuit.seesRequests.Load() {
		a.circuit.seesRequests.Store(true)
	}
	result = f.Next.Serve(x, rc)
	if result.Verdict == filter.Success && kind == protocol.Undetected && a.circuit.seesRequests.Load() {
		// A server that fails every request still accepts connections, such as a pool's spare ones.
		result.Verdict = filter.Ignored
	}
	return result
}

// admission is pooled because handing it on as a filter.Progress would otherwise allocate.
type admission struct {
	circuit *circuit
	ticket  Ticket
	outer   filter.Progress
	scratch [256]byte
}

var admissions = sync.Pool{New: func() any { return new(admission) }}

func (a *admission) end(outcome filter.Verdict) {
	now := a.circuit.lock()
	defer a.circuit.unlock(now)
	a.circuit.breaker.End(now, &a.ticket, outcome)
}

func (a *admission) Slow() {
	a.outer.Slow()
	now := a.circuit.lock()
	defer a.circuit.unlock(now)
	a.circuit.breaker.markSlow(now, &a.ticket)
}

func (a *admission) Streaming(waited time.Duration) {
	if a.outer.Streaming(waited); !a.ticket.Probe() {
		return
	}
	now := a.circuit.lock()
	defer a.circuit.unlock(now)
	a.circuit.breaker.Streaming(now, &a.ticket)
}

func (a *admission) Tripped() bool {
	defer a.circuit.unlock(a.circuit.lock())
	return a.circuit.breaker.State() != spec.Closed
}
