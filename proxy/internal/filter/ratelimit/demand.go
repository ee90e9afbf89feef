package ratelimit

import (
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/uptime"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// demand measures what is asked of a shared limit.
type demand struct {
	// calls is all that are offered to a rate, or those that are refused a permit.
	calls    slidingWindow
	inFlight recentPeak
}

func newDemand(l *spec.RateLimit, now time.Duration) *demand {
	// A slow limit needs longer than a second to see enough calls.
	const enoughCalls = 10
	span := max(time.Second, l.Per.Std()/time.Duration(max(1, l.Count/enoughCalls)))
	return &demand{calls: newSlidingWindow(span, now), inFlight: newRecentPeak(time.Second, now)}
}

func (s *shard) fitDemand(l *spec.RateLimit) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if fitting := newDemand(l, uptime.Now()); fitting.calls.span() != s.demand.calls.span() {
		s.demand = fitting
	}
}

// recordDemand counts a call that a shared limit has judged, before anything is taken for it.
func (r *reservation) recordDemand(now time.Duration) {
	if s := r.shard; r.limiter.Concurrent && r.decision.admit {
		s.demand.inFlight.observe(now, s.common.held+1)
	} else {
		s.demand.calls.add(now)
	}
}

func (l *limiter) demand() spec.Demand {
	d := spec.Demand{LimitID: l.id, Held: spec.FirstShare}
	if l.lease != nil {
		d.Held = *l.lease
	}
	if l.Count == 0 {
		return d
	}
	s, now := &l.shards[0], uptime.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	wanted := s.demand.calls.count(now)
	if inFlight := s.common.held; l.Concurrent {
		wanted += float64(s.demand.inFlight.observe(now, inFlight))
		if inFlight > s.params.permits {
			d.Using = float64(inFlight) / float64(l.Count)
		}
	} else {
		wanted *= float64(l.Per) / float64(s.demand.calls.span())
	}
	// No pod can be given more than the whole, and a report that does not change is not sent.
	d.Wanted = min(1, wanted/float64(l.Count))
	return d
}
