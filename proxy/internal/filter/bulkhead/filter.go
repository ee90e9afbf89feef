package bulkhead

import (
	"errors"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/filter"
	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/internal/uptime"
)

// Filter gives each call a permit of one pool, or refuses it.
type Filter struct {
	Pool *Pool
	// Full is the refusal.
	Full *protocol.Message
	// CountRejections makes a refusal a failure.
	CountRejections bool
	// Streaming marks calls whose latency says nothing about the target's load.
	Streaming bool
	Next      filter.Filter
}

// Serve implements filter.Filter.
func (s *Filter) Serve(x protocol.Exchange, rc filter.Context) (result filter.Result) {
	kind := x.Info().Kind
	if kind == protocol.Undetected {
		// It may be a client's spare HTTP connection, which would keep a permit from its own requests.
		return s.Next.Serve(x, rc)
	}
	if !s.Pool.acquire() {
		var err error
		if rc.Budget, err = s.queue(x, rc.Budget); err != nil {
			return s.turnAway(err, rc.Probe)
		}
	}
	if kind == protocol.Connection {
		return s.serveConnection(x, rc)
	}
	if s.Pool.adaptive.Load() {
		result = s.serveMeasured(x, rc)
	} else {
		defer s.Pool.release()
		result = s.Next.Serve(x, rc)
	}
	if result.Verdict == filter.Success && !s.Streaming {
		s.Pool.latency.Note(result.Waited)
	}
	return result
}

var errFull = errors.New("no permit came free")

// queue waits for a permit, and returns what is left of budget. The call holds a permit unless there is an error.
func (s *Filter) queue(x protocol.Exchange, budget time.Duration) (left time.Duration, err error) {
	w := s.Pool.join()
	if w == nil {
		return 0, errFull
	}
	admitted := false
	defer func() {
		// A permit may be granted just as the wait ends for another reason.
		if s.Pool.leave(w) && !admitted {
			s.Pool.release()
		}
	}()
	began := uptime.Now()
	// Under steady overload each call would reach the front with too little time to be answered. All would
	// time out, and a healthy target would trip. So a call leaves the queue while it could still be served.
	needed := min(s.Pool.latency.Usual()*3/2, budget/2)
	if err := x.Wait(w.granted, min(w.maxWait, filter.Spend(budget, needed))); err != nil {
		return 0, err
	}
	if left = filter.Spend(budget, uptime.Now()-began); left == 0 {
		return 0, errFull // Sent now, it would time out at once and count against the target.
	}
	admitted = true
	return left, nil
}

func (s *Filter) turnAway(err error, probe bool) filter.Result {
	if errors.Is(err, protocol.ErrCallerLeft) {
		return filter.Result{Err: err}
	}
	result := filter.Result{Refusal: protocol.Refusal{Message: s.Full}}
	// Calls that hang from before the trip would otherwise fail every probe of a target that has healed.
	if s.CountRejections && !probe {
		result.Verdict = filter.Failure
	}
	return result
}

// serveConnection keeps the permit for as long as the connection lasts.
func (s *Filter) serveConnection(x protocol.Exchange, rc filter.Context) filter.Result {
	s.Pool.flow()
	release, held := func() { s.Pool.finish(true, nil) }, false
	defer func() {
		if !held {
			release()
		}
	}()
	result := s.Next.Serve(x, rc)
	if result.Reached() {
		x.Hold(release)
		held = true
	}
	return result
}
