package payments

import (
	"net/http"
	"strconv"
	"time"
)

// maxSeen is how many of the latest HTTP requests payments remembers.
const maxSeen = 1000

// control is what ControlPort serves:
//
//	POST   /MODE        switches to that Mode
//	POST   /reject/N    has the next N HTTP requests answered 503
//	POST   /workers/N   gives /search that many workers
//	GET    /seen        lists the HTTP requests that have arrived, each as "GET /goods?id=1"
//	GET    /ages        lists how long ago each of them arrived
//	DELETE /seen        forgets them
func (s *service) control() http.Handler {
	routes := http.NewServeMux()
	routes.HandleFunc("POST /{mode}", func(w http.ResponseWriter, r *http.Request) {
		if err := s.switchTo(Mode(r.PathValue("mode"))); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		}
	})
	routes.HandleFunc("POST /workers/{n}", withCount(s.search.setWorkers))
	routes.HandleFunc("POST /reject/{n}", withCount(func(n int) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.toReject = n
	}))
	routes.HandleFunc("GET /seen", func(w http.ResponseWriter, _ *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		writeJSON(w, s.seen)
	})
	routes.HandleFunc("GET /ages", func(w http.ResponseWriter, _ *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		ages := make([]time.Duration, len(s.arrived))
		for i, at := range s.arrived {
			ages[i] = time.Since(at)
		}
		writeJSON(w, ages)
	})
	routes.HandleFunc("DELETE /seen", func(http.ResponseWriter, *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.seen, s.arrived = nil, nil
	})
	return routes
}

func withCount(set func(int)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		n, err := strconv.ParseUint(r.PathValue("n"), 10, 8)
		if err != nil {
			http.Error(w, "end the path with a number from 0 to 255", http.StatusBadRequest)
			return
		}
		set(int(n))
	}
}

// record remembers a request, and reports whether to reject it.
func (s *service) record(r *http.Request) (reject bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.seen) == maxSeen {
		s.seen, s.arrived = s.seen[1:], s.arrived[1:]
	}
	s.seen, s.arrived = append(s.seen, r.Method+" "+r.RequestURI), append(s.arrived, time.Now())
	if s.toReject == 0 {
		return false
	}
	s.toReject--
	return true
}
