package checkout

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"
)

const (
	maxPerSecond = 1000
	// pacedTimeout bounds the paced calls that are in flight at once.
	pacedTimeout = 2 * time.Second
)

// Pace is a constant load with no end, whose outcomes are not kept.
type Pace struct {
	URL       string
	PerSecond int
}

func (s *service) servePace(w http.ResponseWriter, r *http.Request) {
	var pace Pace
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 4096)).Decode(&pace)
	if err != nil || pace.PerSecond < 1 || pace.PerSecond > maxPerSecond {
		http.Error(w, fmt.Sprintf(`send JSON such as {"URL": "http://payments", "PerSecond": 20}, with 1 to %d a second`, maxPerSecond),
			http.StatusBadRequest)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopPace != nil {
		s.stopPace()
	}
	var ctx context.Context
	ctx, s.stopPace = context.WithCancel(context.Background())
	go func() {
		for next := time.Now(); ctx.Err() == nil; next = next.Add(time.Second / time.Duration(pace.PerSecond)) {
			time.Sleep(time.Until(next))
			go s.caller.Call(context.Background(), Request{URL: pace.URL, Timeout: pacedTimeout})
		}
	}()
}
