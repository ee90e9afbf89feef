package counters

import (
	"sync/atomic"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/filter"
	"github.com/fusebox-operator/fusebox/proxy/internal/uptime"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// closed is set in the started of a cell that has been dropped, so that a call which found it just before looks again.
const closed = 1 << 63

// cell counts the calls of one caller or entrance.
type cell struct {
	started, micros atomic.Uint64
	ended           [spec.NumOutcomes]atomic.Uint64
	fallbacks       atomic.Uint64
	// connections counts those that were judged, and are still open. disconnect is made once, so that none allocates it.
	connections atomic.Int64
	disconnect  func()
	buckets     [spec.LatencyBuckets]atomic.Uint64

	// The rest is guarded by the lock of its Counters.
	drained struct {
		ended             spec.ByOutcome
		fallbacks, micros uint64
		// These wrap, which their differences survive.
		buckets [spec.LatencyBuckets]uint32
	}
	drainedAt, usedAt time.Duration
}

func newCell() *cell {
	now := uptime.Now()
	c := &cell{drainedAt: now, usedAt: now}
	c.disconnect = func() { c.connections.Add(-1) }
	return c
}

func (c *cell) begin() bool { return c != nil && c.started.Add(1) < closed }

func (c *cell) end(result *filter.Result) {
	// An answer that was there at the first look took no time, and still counts.
	if result.Waited > 0 || result.Status.HTTP != 0 || result.Committed && !result.FellBack {
		micros := uint64(result.Waited / time.Microsecond)
		c.buckets[spec.LatencyBucket(micros)].Add(1)
		c.micros.Add(micros)
	}
	if result.FellBack {
		c.fallbacks.Add(1)
	}
	// Last, so that whoever sees that the call has ended sees the rest.
	c.ended[ending(result)].Add(1)
}

// load returns the calls that have ended, and how many have not.
func (c *cell) load() (ended spec.ByOutcome, started, inFlight uint64) {
	var over uint64
	for e := range ended {
		ended[e] = c.ended[e].Load()
		over += ended[e]
	}
	started = c.started.Load() // Read after ended, so it is never the smaller.
	return ended, started, started&^closed - over + uint64(c.connections.Load())
}

// drain adds to into what is new, up to ended.
func (c *cell) drain(ended spec.ByOutcome, into *spec.Stats) {
	was := &c.drained
	for e := range ended {
		into.Outcomes[e] += advance(&was.ended[e], ended[e])
	}
	into.Fallbacks += advance(&was.fallbacks, c.fallbacks.Load())
	into.Latency.Micros += advance(&was.micros, c.micros.Load())
	for b := range c.buckets {
		into.Latency.Add(b, uint64(advance(&was.buckets[b], uint32(c.buckets[b].Load()))))
	}
}

func advance[N uint32 | uint64](mark *N, to N) (by N) {
	by, *mark = to-*mark, to
	return by
}
