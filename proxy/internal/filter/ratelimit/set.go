package ratelimit

import (
	"cmp"
	"slices"
	"sync"

	"github.com/fusebox-operator/fusebox/proxy/internal/filter"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// Set is one policy's limits on one Service or host. It outlives edits, and is safe for concurrent use.
type Set struct {
	policy, target string
	tickets        sync.Pool

	mu sync.Mutex
	// limiters is in the order in which they are locked.
	limiters []*limiter
	serial   uint64
}

// Stats is what one limit has done.
type Stats struct {
	// Route is where the limit is written: spec.DefaultRoute for the policy's own.
	Route, Name     string
	Passed, Refused uint64
	// Share is this pod's part of the limit, which is 1 unless it is shared.
	Share float64
}

// NewSet returns a set with no limits.
func NewSet(policy, target string) *Set {
	return &Set{policy: policy, target: target, tickets: sync.Pool{New: func() any { return newTicket() }}}
}

// Use puts a valid policy's limits in force. One that keeps its name, its route and what it counts keeps its state.
func (s *Set) Use(p *spec.Policy) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := map[spec.LimitID]*limiter{}
	for _, l := range s.limiters {
		before[l.id] = l
	}
	s.limiters = nil
	add := func(route string, limits []spec.RateLimit) {
		for _, written := range limits {
			id := spec.LimitID{Policy: s.policy, Target: s.target, Route: route, Name: written.Name}
			s.serial++
			s.limiters = append(s.limiters, newLimiter(id, written, before[id], s.serial))
		}
	}
	add(spec.DefaultRoute, p.RateLimits)
	for i := range p.Routes {
		add(p.Routes[i].Name, p.Routes[i].RateLimits)
	}
	// Not as written: calls under the rules before and after an edit must lock in the same order.
	slices.SortFunc(s.limiters, func(a, b *limiter) int { return cmp.Compare(a.serial, b.serial) })
}

// Filter returns a route's filter under the last Use, or next if the route has no limit and none watches it.
// An observing filter makes no call wait.
func (s *Set) Filter(route *spec.Route, observing bool, next filter.Filter) filter.Filter {
	s.mu.Lock()
	defer s.mu.Unlock()
	st := &routeStage{tickets: &s.tickets, observing: observing, next: next}
	inherits := !slices.Contains(route.Disable, spec.NameRateLimits)
	for _, l := range s.limiters {
		applies := l.id.Route == route.Name
		if l.id.Route == spec.DefaultRoute {
			applies = inherits
		}
		switch {
		case l.WhileBusy == route.Name:
			st.watchers = append(st.watchers, l)
		case applies:
			st.limiters, st.named = append(st.limiters, l), append(st.named, l.Callers...)
			st.paces = st.paces || l.MaxWait > 0
		}
	}
	if len(st.limiters)+len(st.watchers) == 0 {
		return next
	}
	return st
}

// Stats returns each limit's figures.
func (s *Set) Stats() (all []Stats) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.limiters {
		all = append(all, Stats{Route: l.id.Route, Name: l.Name, Passed: l.passed.Load(), Refused: l.refused.Load(), Share: l.share()})
	}
	return all
}

// Drain tells of each limit that has judged calls since the last Drain, and of the route where it is written.
func (s *Set) Drain(tell func(route string, use spec.LimitUse)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.limiters {
		was := l.drained
		if l.drained.passed, l.drained.refused = l.passed.Load(), l.refused.Load(); l.drained != was {
			tell(l.id.Route, spec.LimitUse{Name: l.Name, Passed: l.drained.passed - was.passed, Refused: l.drained.refused - was.refused})
		}
	}
}
