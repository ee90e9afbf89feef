package feed

import (
	"context"
	"runtime/metrics"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
)

// Backpressure starts once more than maxBacklog goroutines are waiting for a core, or for the decoder, in backlogSamples
// samples in a row. No one sidecar can cause that, since a stream has at most five goroutines.
const (
	sampleInterval = 250 * time.Millisecond
	maxBacklog     = 500
	backlogSamples = 4
	// backpressureDuration is how long sidecars are then asked to report less often.
	backpressureDuration = time.Minute
)

// backpressure detects that reports are arriving faster than they are read. Left alone, that backlog would delay
// keepalives until the streams broke, and the reconnects would cost more still.
type backpressure struct {
	active atomic.Bool
	// Only the sample method uses these.
	samples int
	until   time.Time
}

func (b *backpressure) monitor(ctx context.Context, log logr.Logger, decoder *decoder) {
	runnable := []metrics.Sample{{Name: "/sched/goroutines/runnable:goroutines"}}
	for tick := time.Tick(sampleInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		metrics.Read(runnable)
		if b.sample(time.Now(), runnable[0].Value.Uint64()+uint64(decoder.waiting.Load())) {
			log.Info("The operator is short of CPU, so sidecars are asked to report less often: raise its CPU request")
		}
		setBackpressureGauge(b.active.Load())
	}
}

// sample records the size of the backlog, and reports whether backpressure has just started.
func (b *backpressure) sample(now time.Time, waiting uint64) bool {
	b.samples++
	if waiting <= maxBacklog {
		b.samples = 0
	}
	if b.samples >= backlogSamples {
		b.until = now.Add(backpressureDuration)
	}
	active := now.Before(b.until)
	return !b.active.Swap(active) && active
}
