package feed

import (
	"context"
	"runtime/metrics"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
)

// The leader is behind once more than strainedQueue goroutines have waited for a core, or for the decoder, at strainedSamples samples in a row.
// No one sidecar can bring that about, since its stream has at most five.
const (
	strainInterval  = 250 * time.Millisecond
	strainedQueue   = 500
	strainedSamples = 4
	// easeFor is how long sidecars are then asked to report less often.
	easeFor = time.Minute
)

// strain notices that reports are coming faster than they are read. Left alone, that backlog would delay
// keepalives until the streams broke, and their return would cost more still.
type strain struct {
	behind atomic.Bool
	// Only note uses these.
	samples int
	until   time.Time
}

func (s *strain) watch(ctx context.Context, log logr.Logger, decoder *decoder) {
	runnable := []metrics.Sample{{Name: "/sched/goroutines/runnable:goroutines"}}
	for tick := time.Tick(strainInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		metrics.Read(runnable)
		if s.note(time.Now(), runnable[0].Value.Uint64()+uint64(decoder.waiting.Load())) {
			log.Info("The operator is short of CPU, so sidecars are asked to report less often: raise its CPU request")
		}
		showEased(s.behind.Load())
	}
}

// note takes one sample, and reports whether the leader has just fallen behind.
func (s *strain) note(now time.Time, waiting uint64) bool {
	if s.samples++; waiting <= strainedQueue {
		s.samples = 0
	}
	if s.samples >= strainedSamples {
		s.until = now.Add(easeFor)
	}
	behind := now.Before(s.until)
	return !s.behind.Swap(behind) && behind
}
