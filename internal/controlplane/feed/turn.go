package feed

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// turns lets goroutines act for one stream, one at a time, until the first of them fails.
type turns struct {
	mu sync.Mutex
	// life ends with the stream, and its cause says why.
	life context.Context
	end  context.CancelCauseFunc
}

func (t *turns) take(work func() error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.life.Err() != nil {
		return
	}
	if err := work(); err != nil {
		t.end(err)
	}
}

// errand returns a function that has work done in a later turn, and never blocks. Requests that come before
// that turn share it, so an errand has at most one goroutine waiting, and none while there is nothing to do.
func (t *turns) errand(work func() error) (request func()) {
	var requested atomic.Bool
	return func() {
		if !requested.Swap(true) {
			go t.take(func() error {
				requested.Store(false)
				return work()
			})
		}
	}
}

// finish ends the stream, waits for the turn under way, and returns the first cause of the end.
// It hangs up on a turn that is stuck in a write, which would keep a silent sidecar in status for twice the limit.
func (t *turns) finish(cause error, hangUp func()) error {
	t.end(cause)
	defer time.AfterFunc(lingerTime, hangUp).Stop()
	t.mu.Lock()
	defer t.mu.Unlock()
	return context.Cause(t.life)
}
