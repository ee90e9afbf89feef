package ratelimit

import (
	"sync"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/filter"
	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/internal/uptime"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// routeStage applies one route's limits.
type routeStage struct {
	// limiters judge the route's calls, and watchers judge other routes' calls by them.
	limiters, watchers []*limiter
	// named is the callers that are not otherCallers.
	named            spec.CallerMatches
	observing, paces bool
	tickets          *sync.Pool
	next             filter.Filter
	latency          filter.Latency
}

// Serve implements filter.Filter.
func (s *routeStage) Serve(x protocol.Exchange, rc filter.Context) filter.Result {
	kind := x.Info().Kind
	if kind == protocol.Undetected {
		// It may be a client's spare HTTP connection, whose requests will each be judged.
		return s.next.Serve(x, rc)
	}
	t, held := s.tickets.Get().(*ticket), false
	defer func() {
		if !held {
			s.finish(t)
		}
	}()
	s.claim(t, x, &rc)
	now, patience := uptime.Now(), s.patience(rc.Budget)
	if refusal := t.debit(now, patience, s.observing); refusal.Message != nil {
		return filter.Result{Refusal: refusal}
	}
	for c := t.nextQueue(); c != nil; c = t.nextQueue() {
		began := now
		var err error
		now, err = t.awaitTurn(x, c, t.debitedAt+patience)
		if rc.Budget = filter.Spend(rc.Budget, now-began); err != nil || rc.Budget == 0 {
			return c.turnAway(err) // Sent with no time left, it would time out and count against the target.
		}
	}
	t.pass()
	for _, watcher := range s.watchers {
		t.showTo(watcher, now)
	}

	result := s.next.Serve(x, rc)
	if s.paces && result.Verdict == filter.Success {
		s.latency.Note(result.Waited)
	}
	if kind == protocol.Connection && result.Reached() {
		x.Hold(func() { s.finish(t) })
		held = true
	}
	return result
}

func (s *routeStage) claim(t *ticket, x protocol.Exchange, rc *filter.Context) {
	for _, l := range s.limiters {
		if !l.covers(rc, s.named) {
			continue
		}
		if shard, key := l.locate(t.scratch[:0], x, rc); shard != nil {
			t.claims = append(t.claims, claim{limiter: l, shard: shard, key: key})
		}
	}
}

func (s *routeStage) finish(t *ticket) {
	t.settle()
	s.tickets.Put(t)
}

// patience is how much of its timeout a call may spend in queues. Under steady overload every call waits as long
// as it may. Left with too little time to be answered, all would time out, and a healthy target would trip.
func (s *routeStage) patience(budget time.Duration) time.Duration {
	return min(filter.Spend(budget, max(budget/10, 2*s.latency.Usual())), Never)
}
