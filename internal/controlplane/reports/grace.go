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

// Expect says that sidecars are queueing to connect, so that until then their absence means nothing.
func (s *Store) Expect(until time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.expectedUntil = until
}

// ExpectedUntil returns what Expect was last given.
func (s *Store) ExpectedUntil() time.Time {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.expectedUntil
}

// longestReturn is how long after a leader began to serve a queue may still hold sidecars that it has never heard.
const longestReturn = 2 * time.Minute

// ReturningUntil is ExpectedUntil for the last leader's sidecars. Any pod can cause a queue, so a later one
// must not make an established leader doubt what it knows of everybody else.
func (s *Store) ReturningUntil() time.Time {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if latest := s.servingSince.Add(longestReturn); latest.Before(s.expectedUntil) {
		return latest
	}
	return s.expectedUntil
}

// returnGrace is how long sidecars have to find a new leader, if there is no queue.
const returnGrace = 2 * spec.MaxReconnectDelay

// InGrace says that the last leader's sidecars may still be on their way, so that their absence means nothing.
func (s *Store) InGrace(now time.Time) bool {
	since := s.ServingSince()
	return since.IsZero() || now.Sub(since) < returnGrace || now.Before(s.ReturningUntil())
}
