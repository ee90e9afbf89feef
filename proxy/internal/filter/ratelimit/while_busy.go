package ratelimit

import "time"

// routeUsage is the use of the route that a whileBusy limit names.
type routeUsage struct {
	passed   slidingWindow
	inFlight int
}

func (u *routeUsage) check(l *limiter, now time.Duration) decision {
	switch {
	case !l.Concurrent:
		return u.passed.check(now, l.Count)
	case u.inFlight < l.Count:
		return decision{admit: true}
	}
	return decision{wait: never}
}

// countFor counts a call that its route has admitted, for a limit that watches that route.
func (a *admission) countFor(watcher *limiter, now time.Duration) {
	s := &watcher.shards[0]
	s.mu.Lock()
	defer s.mu.Unlock()
	if !watcher.Concurrent {
		s.usage.passed.add(now)
		return
	}
	s.usage.inFlight++
	a.reservations = append(a.reservations, reservation{limiter: watcher, shard: s, holds: holdsWatch})
}
