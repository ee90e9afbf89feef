package ejection

import (
	"sync"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/filter"
	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
)

// Filter sends each attempt to one of a pool's endpoints, and counts its outcome there.
type Filter struct {
	Pool *Pool
	Next filter.Filter
}

// Serve implements filter.Filter.
func (s *Filter) Serve(x protocol.Exchange, rc filter.Context) filter.Result {
	r := s.Pool.view.Load().rotations[x.Info().Destination]
	if len(r.serving) == 0 {
		return s.Next.Serve(x, rc)
	}
	v := visits.Get().(*visit)
	e := r.choose(&rc, &v.ticket)
	v.Progress, v.endpoint = rc.Progress, e
	e.load.Add(1)
	// Deferred, so that a panic further on is an ignored call and returns a probe's slot.
	outcome := filter.Ignored
	defer func() { v.end(outcome) }()

	rc.To, rc.Progress, rc.Fresh = e.address, v, rc.Fresh || v.ticket.Probe()
	result := s.Next.Serve(x, rc)
	result.To = e.address
	outcome = s.Pool.judge(x.Info().Kind, result.Verdict)
	if x.Info().Kind == protocol.Connection && result.Reached() {
		e.load.Add(1)
		x.Hold(func() { e.load.Add(-1) })
	}
	return result
}

// judge keeps a client's spare connection from vouching for a pod that accepts connections and fails requests.
func (p *Pool) judge(kind protocol.Kind, outcome filter.Verdict) filter.Verdict {
	switch seen := p.seesRequests.Load(); {
	case kind == protocol.HTTP && !seen:
		p.seesRequests.Store(true)
	case kind == protocol.Undetected && seen && outcome == filter.Success:
		return filter.Ignored
	}
	return outcome
}

// visit is one attempt at one endpoint. It is pooled because handing it on as a filter.Progress would otherwise allocate.
type visit struct {
	filter.Progress
	endpoint *endpoint
	ticket   ticket
}

var visits = sync.Pool{New: func() any { return new(visit) }}

// Slow fails the attempt here and now, so that a hung pod is ejected while its calls still hang.
func (v *visit) Slow() {
	v.endpoint.end(&v.ticket, filter.Failure)
	v.Progress.Slow()
}

func (v *visit) Streaming(waited time.Duration) {
	if v.ticket.Probe() {
		v.endpoint.streaming(&v.ticket)
	}
	v.Progress.Streaming(waited)
}

func (v *visit) end(outcome filter.Verdict) {
	v.endpoint.load.Add(-1)
	v.endpoint.end(&v.ticket, outcome)
	*v = visit{}
	visits.Put(v)
}
