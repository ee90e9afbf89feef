package overload

import (
	"sync/atomic"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
)

// waitTracker wraps an Exchange so that its call counts towards the ceilings only while it waits on the server.
// Calls in the sidecar's queues and slow uploads would otherwise make an idle server seem to hang.
type waitTracker struct {
	protocol.Exchange
	controller *controller
	// counter counts the call while it waits for its response's head, and is otherwise nil.
	counter *atomic.Int64
	// paused is set while the call waits for something else.
	paused bool
	// watcher is the one that a later filter gave to Await, or nil.
	watcher protocol.UploadWatcher
}

func (w *waitTracker) Wait(ready <-chan struct{}, limit time.Duration) error {
	w.setPaused(true)
	defer w.setPaused(false)
	return w.Exchange.Wait(ready, limit)
}

func (w *waitTracker) Await(limit time.Duration, watcher protocol.UploadWatcher) (protocol.Outcome, error) {
	defer w.setPaused(false)
	w.watcher = watcher
	return w.Exchange.Await(limit, w)
}

func (w *waitTracker) Uploading(uploading bool) {
	w.setPaused(uploading)
	if w.watcher != nil {
		w.watcher.Uploading(uploading)
	}
}

func (w *waitTracker) setPaused(paused bool) {
	switch {
	case paused && w.counter != nil:
		w.stopWaiting()
		w.paused = true
	case !paused && w.paused:
		// It has been admitted, so it is counted even past a ceiling.
		w.counter, w.paused = w.controller.waitCounts.Load().current, false
		w.counter.Add(1)
	}
}

func (w *waitTracker) stopWaiting() {
	if w.counter != nil {
		w.counter.Add(-1)
		w.counter = nil
	}
}
