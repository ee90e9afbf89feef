package payments

import (
	"net/http"
	"slices"
	"sync"
	"time"
)

// SearchTime is how long a worker spends on one GET /search.
const SearchTime = 100 * time.Millisecond

// Found is the answer to GET /search.
type Found struct {
	// Ahead is how many searches were running or queued when this one arrived.
	Ahead int
}

// search is a server of fixed capacity: calls beyond its workers queue, in order. It sleeps rather than
// computes, so that its capacity does not depend on the machine's.
type search struct {
	mu sync.Mutex
	// freeAt is when each worker ends the searches that it has been given.
	freeAt   []time.Time
	inFlight int
}

func (s *search) setWorkers(workers int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.freeAt = make([]time.Time, max(workers, 1))
}

func (s *search) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	ahead, done := s.enter()
	time.Sleep(time.Until(done))
	s.mu.Lock()
	s.inFlight--
	s.mu.Unlock()
	writeJSON(w, Found{ahead})
}

func (s *search) enter() (ahead int, done time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	slices.SortFunc(s.freeAt, time.Time.Compare)
	if now := time.Now(); s.freeAt[0].Before(now) {
		s.freeAt[0] = now
	}
	s.freeAt[0] = s.freeAt[0].Add(SearchTime)
	s.inFlight++
	return s.inFlight - 1, s.freeAt[0]
}
