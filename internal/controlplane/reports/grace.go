package reports

import (
	"time"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// StartServing records when the feed began to take streams.
func (s *Store) StartServing(now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.servingSince = now
}

// ServingSince returns when the feed began to take streams, or the zero time if it has not yet.
// Until sidecars have had time to return, their absence from the store means nothing.
func (s *Store) ServingSince() time.Time {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.servingSince
}

// Expect records that sidecars are queueing to connect, so that until then none should be called disconnected.
func (s *Store) Expect(until time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.expectedUntil = until
}

// ExpectedUntil returns the time that Expect was last given.
func (s *Store) ExpectedUntil() time.Time {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.expectedUntil
}

// maxFailoverGrace bounds how long after a failover the admission queue may still hold the previous leader's sidecars.
const maxFailoverGrace = 2 * time.Minute

// ReturningUntil is ExpectedUntil, but only just after a failover. Any pod can cause a queue, so a later queue
// must not make an established leader doubt what it knows of every other pod.
func (s *Store) ReturningUntil() time.Time {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if latest := s.servingSince.Add(maxFailoverGrace); latest.Before(s.expectedUntil) {
		return latest
	}
	return s.expectedUntil
}

// minFailoverGrace is how long sidecars have to find a new leader, if there is no queue.
const minFailoverGrace = 2 * spec.MaxReconnectDelay

// InGrace reports whether the previous leader's sidecars may still be reconnecting, so that their absence means nothing.
func (s *Store) InGrace(now time.Time) bool {
	since := s.ServingSince()
	return since.IsZero() || now.Sub(since) < minFailoverGrace || now.Before(s.ReturningUntil())
}
