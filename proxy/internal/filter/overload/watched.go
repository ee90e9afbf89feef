package overload

import (
	"sync/atomic"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
)

// watched is a call that counts towards the ceilings only while it waits on the server. Calls in the
// sidecar's queues and slow uploads would otherwise make an idle server seem to hang.
type watched struct {
	protocol.Exchange
	governor *governor
	// cohort counts the call while it waits for its response's head, and is otherwise nil.
	cohort *atomic.Int64
	// excused is set while it waits for something else.
	excused bool
	// watcher is the one that a later filter gave to Await, or nil.
	watcher protocol.UploadWatcher
}

func (w *watched) Wait(ready <-chan struct{}, limit time.Duration) error {
	w.excuse(true)
	defer w.excuse(false)
	return w.Exchange.Wait(ready, limit)
}

func (w *watched) Await(limit time.Duration, watcher protocol.UploadWatcher) (protocol.Outcome, error) {
	defer w.excuse(false)
	w.watcher = watcher
	return w.Exchange.Await(limit, w)
}

func (w *watched) Uploading(uploading bool) {
	w.excuse(uploading)
	if w.watcher != nil {
		w.watcher.Uploading(uploading)
	}
}

func (w *watched) excuse(excused bool) {
	switch {
	case excused && w.cohort != nil:
		w.stopWaiting()
		w.excused = true
	case !excused && w.excused:
		// It has been admitted, so it is counted even past a ceiling.
		w.cohort, w.excused = w.governor.cohorts.Load().young, false
		w.cohort.Add(1)
	}
}

func (w *watched) stopWaiting() {
	if w.cohort != nil {
		w.cohort.Add(-1)
		w.cohort = nil
	}
}
