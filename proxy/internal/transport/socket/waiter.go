package socket

import (
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/uptime"
)

// Waiter parks one goroutine until something may have changed for it.
type Waiter struct {
	wake    chan struct{}
	timer   *time.Timer
	timerAt time.Duration
}

// NewWaiter returns a waiter. Stop releases it.
func NewWaiter() *Waiter { return &Waiter{wake: make(chan struct{}, 1)} }

// Wake ends the present or the next Wait. Any goroutine may call it.
func (w *Waiter) Wake() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// Wait returns when woken. It may return for no reason, so the caller looks again at what it waits for.
func (w *Waiter) Wait() { <-w.wake }

// WaitUntil is Wait that returns by the deadline.
func (w *Waiter) WaitUntil(now, deadline time.Duration) {
	w.arm(now, deadline)
	w.Wait()
}

// WaitFor is WaitUntil that also returns, with true, on receiving from ready.
func (w *Waiter) WaitFor(ready <-chan struct{}, now, deadline time.Duration) bool {
	w.arm(now, deadline)
	select {
	case <-ready:
		return true
	case <-w.wake:
		return false
	}
}

func (w *Waiter) arm(now, deadline time.Duration) {
	// A timer that will fire sooner is left alone, so a busy connection sets it once per deadline, not once per call.
	firesInTime := now < w.timerAt && w.timerAt <= deadline
	if deadline == uptime.Never || firesInTime {
		return
	}
	w.timerAt = deadline
	if w.timer == nil {
		w.timer = time.AfterFunc(deadline-now, w.Wake)
	} else {
		w.timer.Reset(deadline - now)
	}
}

// Stop releases the timer.
func (w *Waiter) Stop() {
	if w.timer != nil {
		w.timer.Stop()
	}
}
