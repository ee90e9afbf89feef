package bulkhead

import (
	"net/http"
	"sync"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/filter"
	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// measurement times one call to its response's head.
// It is pooled because handing it on as a filter.Progress would otherwise allocate.
type measurement struct {
	filter.Progress
	pool   *Pool
	flowed bool
	sample filter.Sample
	// sampled is set if the call said something about the target's load.
	sampled bool
}

var measurements = sync.Pool{New: func() any { return new(measurement) }}

func (s *Filter) serveMeasured(x protocol.Exchange, rc filter.Context) filter.Result {
	m := measurements.Get().(*measurement)
	*m = measurement{Progress: rc.Progress, pool: s.Pool}
	defer m.end()
	if s.Streaming {
		m.flowed = true
		s.Pool.flow()
		return s.Next.Serve(x, rc)
	}
	rc.Progress = m
	result := s.Next.Serve(x, rc)
	switch {
	case showsOverload(&result, m.flowed):
		m.sampled, m.sample.Dropped = true, true
	case m.flowed && result.Verdict == filter.Success:
		m.sampled = true // Other failures are often quick, and would pass for good latency.
	}
	return result
}

func (m *measurement) Streaming(waited time.Duration) {
	if !m.flowed {
		m.flowed, m.sample.Latency = true, waited
		m.sample.Waiting = m.pool.flow()
	}
	m.Progress.Streaming(waited)
}

func (m *measurement) end() {
	var sample *filter.Sample
	if m.sampled {
		sample = &m.sample
	}
	m.pool.finish(m.flowed, sample)
	*m = measurement{}
	measurements.Put(m)
}

// showsOverload reports whether the target shed the call, or kept it waiting until someone gave up.
func showsOverload(r *filter.Result, answered bool) bool {
	switch status := r.Status; {
	case r.Err != nil:
		return !answered && r.Verdict == filter.Failure && r.GaveUp()
	case status.HasGRPC:
		return status.GRPC == spec.GRPCResourceExhausted || status.GRPC == spec.GRPCUnavailable || status.GRPC == spec.GRPCDeadlineExceeded
	default:
		return status.HTTP == http.StatusTooManyRequests || status.HTTP == http.StatusServiceUnavailable || status.HTTP == http.StatusGatewayTimeout
	}
}
