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

// ExtendGrace records that sidecars are queueing to connect, so that until then none should be called disconnected.
func (s *Store) ExtendGrace(until time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.graceUntil = until
}

// GraceUntil returns the time that ExtendGrace was last given.
func (s *Store) GraceUntil() time.Time {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.graceUntil
}

// maxFailoverGrace bounds how long after a failover the admission queue may still hold the previous leader's sidecars.
const maxFailoverGrace = 2 * time.Minute

// FailoverGraceUntil is GraceUntil, but only just after a failover. Any pod can cause a queue, so a later queue
// must not make an established leader doubt what it knows of every other pod.
func (s *Store) FailoverGraceUntil() time.Time {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if latest := s.servingSince.Add(maxFailoverGrace); latest.Before(s.graceUntil) {
		return latest
	}
	return s.graceUntil
}

// minFailoverGrace is how long sidecars have to find a new leader, if there is no queue.
const minFailoverGrace = 2 * spec.MaxReconnectDelay

// InFailoverGrace reports whether the previous leader's sidecars may still be reconnecting, so that their absence means nothing.
func (s *Store) InFailoverGrace(now time.Time) bool {
	since := s.ServingSince()
	return since.IsZero() || now.Sub(since) < minFailoverGrace || now.Before(s.FailoverGraceUntil())
}
