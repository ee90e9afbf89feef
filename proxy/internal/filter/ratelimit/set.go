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
	admissions     sync.Pool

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
	return &Set{policy: policy, target: target, admissions: sync.Pool{New: func() any { return newAdmission() }}}
}

// SetPolicy puts a valid policy's limits in force. One that keeps its name, its route and what it counts keeps its state.
func (s *Set) SetPolicy(p *spec.Policy) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := map[spec.LimitID]*limiter{}
	for _, l := range s.limiters {
		before[l.id] = l
	}
	s.limiters = nil
	add := func(route string, limits []spec.RateLimit) {
		for _, limit := range limits {
			id := spec.LimitID{Policy: s.policy, Target: s.target, Route: route, Name: limit.Name}
			s.serial++
			s.limiters = append(s.limiters, newLimiter(id, limit, before[id], s.serial))
		}
	}
	add(spec.DefaultRoute, p.RateLimits)
	for i := range p.Routes {
		add(p.Routes[i].Name, p.Routes[i].RateLimits)
	}
	// Sort by serial and not as written, because calls under the rules before and after an edit must lock in the same order.
	slices.SortFunc(s.limiters, func(a, b *limiter) int { return cmp.Compare(a.serial, b.serial) })
}

// Filter returns a route's filter under the last SetPolicy, or next if the route has no limit and none watches it.
// An observing filter makes no call wait.
func (s *Set) Filter(route *spec.Route, observing bool, next filter.Filter) filter.Filter {
	s.mu.Lock()
	defer s.mu.Unlock()
	f := &routeFilter{admissions: &s.admissions, observing: observing, next: next}
	inherits := !slices.Contains(route.Disable, spec.NameRateLimits)
	for _, l := range s.limiters {
		applies := l.id.Route == route.Name
		if l.id.Route == spec.DefaultRoute {
			applies = inherits
		}
		switch {
		case l.WhileBusy == route.Name:
			f.watchers = append(f.watchers, l)
		case applies:
			f.limiters, f.named = append(f.limiters, l), append(f.named, l.Callers...)
			f.queues = f.queues || l.MaxWait > 0
		}
	}
	if len(f.limiters)+len(f.watchers) == 0 {
		return next
	}
	return f
}

// Stats returns each limit's counts.
func (s *Set) Stats() (all []Stats) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.limiters {
		all = append(all, Stats{Route: l.id.Route, Name: l.Name, Passed: l.passed.Load(), Refused: l.refused.Load(), Share: l.share()})
	}
	return all
}

// Drain reports each limit that has judged calls since the last Drain, with the route where it is written.
func (s *Set) Drain(report func(route string, use spec.LimitUse)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.limiters {
		was := l.drained
		l.drained.passed, l.drained.refused = l.passed.Load(), l.refused.Load()
		if l.drained != was {
			report(l.id.Route, spec.LimitUse{Name: l.Name, Passed: l.drained.passed - was.passed, Refused: l.drained.refused - was.refused})
		}
	}
}
