package breaker

import (
	"sync"

	"github.com/fusebox-operator/fusebox/proxy/internal/filter"
	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// Stage admits calls to a route's circuits and counts their outcomes.
type Stage struct {
	Family *Family
	Rules  *spec.Breaker
	// ForcedClosed forwards, uncounted, the calls that the breaker would refuse.
	ForcedClosed bool
	// Observing keeps a probe on the connection that it would have had with no policy.
	Observing bool
	Next      filter.Stage
}

// Serve implements filter.Stage.
func (s *Stage) Serve(x protocol.Exchange, plan filter.Plan) (result filter.Result) {
	a := admissions.Get().(*admission)
	defer admissions.Put(a)
	a.circuit, a.outer = s.Family.keyless, plan.Progress
	if key := s.Rules.Key; key != nil {
		if value, found := plan.Key(a.scratch[:0], *key, x); found {
			a.circuit = s.Family.keys.acquire(s.Family, spec.HashKey(value))
			defer a.circuit.users.Add(-1)
		}
	}
	if refusal := a.circuit.admit(&a.ticket); refusal.Message != nil {
		if s.ForcedClosed {
			return s.Next.Serve(x, plan)
		}
		return filter.Result{Refusal: refusal}
	}
	// Deferred, so that a panic further on is an ignored call and returns a probe's slot.
	defer func() { a.end(result.Verdict) }()
	plan.Progress, plan.Probe = a, a.ticket.Probe()
	plan.Fresh = plan.Fresh || plan.Probe && !s.Observing
	kind := x.Kind()
	if kind == protocol.HTTP && !a.circuit.judgesRequests.Load() {
		a.circuit.judgesRequests.Store(true)
	}
	result = s.Next.Serve(x, plan)
	if result.Verdict == filter.Success && kind == protocol.Silence && a.circuit.judgesRequests.Load() {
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
	a.circuit.breaker.Slow(now, &a.ticket)
}

func (a *admission) Streaming() {
	if a.outer.Streaming(); !a.ticket.Probe() {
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
