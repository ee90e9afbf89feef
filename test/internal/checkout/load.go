package checkout

import (
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"time"
)

const (
	maxLoadCalls = 5000
	maxLoadBytes = 2 << 20
)

// Load is many calls. Each starts on time, whether or not earlier ones have ended.
type Load struct {
	Requests []Request
	// Interval is the time from one's start to the next's. With none, all start together.
	Interval time.Duration
}

func (s *service) serveLoad(w http.ResponseWriter, r *http.Request) {
	var load Load
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxLoadBytes)).Decode(&load); err != nil {
		http.Error(w, `send JSON such as {"Requests": [{"URL": "http://payments"}]}: `+err.Error(), http.StatusBadRequest)
		return
	}
	if len(load.Requests) > maxLoadCalls {
		http.Error(w, fmt.Sprintf("ask for at most %d calls at a time", maxLoadCalls), http.StatusBadRequest)
		return
	}
	outcomes := make([]Outcome, len(load.Requests))
	var calls sync.WaitGroup
	start := time.Now()
	for i, request := range load.Requests {
		time.Sleep(time.Until(start.Add(time.Duration(i) * load.Interval)))
		calls.Go(func() { outcomes[i] = s.caller.Call(r.Context(), request) })
	}
	calls.Wait()
	_ = json.NewEncoder(w).Encode(outcomes) // It fails only if the client has gone.
}

func (s *service) serveSent(w http.ResponseWriter, _ *http.Request) {
	fmt.Fprintln(w, s.caller.sent.Load())
}
