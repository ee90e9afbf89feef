package feed

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// serializer runs one stream's tasks one at a time, until the first of them fails.
type serializer struct {
	mu sync.Mutex
	// ctx ends with the stream, and its cause says why.
	ctx    context.Context
	cancel context.CancelCauseFunc
}

// run runs work on the calling goroutine, unless the stream has ended.
func (s *serializer) run(work func() error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return
	}
	if err := work(); err != nil {
		s.cancel(err)
	}
}

// task returns a function that schedules work, and never blocks. Requests that come before the work starts share
// one run of it, so a task has at most one goroutine waiting, and none while there is nothing to do.
func (s *serializer) task(work func() error) (request func()) {
	var requested atomic.Bool
	return func() {
		if !requested.Swap(true) {
			go s.run(func() error {
				requested.Store(false)
				return work()
			})
		}
	}
}

// stop ends the stream, waits for the task in flight, and returns the first cause of the end. If that task is stuck
// in a write it closes the connection, or a dead sidecar would stay in status for twice the idle timeout.
func (s *serializer) stop(cause error, closeConn func()) error {
	s.cancel(cause)
	defer time.AfterFunc(lingerTime, closeConn).Stop()
	s.mu.Lock()
	defer s.mu.Unlock()
	return context.Cause(s.ctx)
}
