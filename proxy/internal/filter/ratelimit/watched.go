package ratelimit

import "time"

// watched is the use of the route that a whileBusy limit names.
type watched struct {
	passed   Window
	inFlight int
}

func (w *watched) check(l *limiter, now time.Duration) Decision {
	switch {
	case !l.Concurrent:
		return w.passed.Check(now, l.Count)
	case w.inFlight < l.Count:
		return Decision{Admit: true}
	}
	return Decision{Wait: Never}
}

// showTo counts a call that its route has admitted, for a limit that watches that route.
func (t *ticket) showTo(watcher *limiter, now time.Duration) {
	s := &watcher.shards[0]
	s.mu.Lock()
	defer s.mu.Unlock()
	if !watcher.Concurrent {
		s.watched.passed.Add(now)
		return
	}
	s.watched.inFlight++
	t.claims = append(t.claims, claim{limiter: watcher, shard: s, holds: watch})
}
