package stats

import (
	"math"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// second counts from the store's start.
type second int32

const (
	// window is how many whole seconds the counts cover. The one under way is left out.
	window = second(spec.StatsWindow / time.Second)
	// levelsLast is how long a pod's calls in flight are believed without being repeated.
	levelsLast = second(3 * spec.StatsRefresh / time.Second)
	// rowsLast is how long a kind of call stays in the tree after the last of it.
	rowsLast second = 120
)

// row is one kind of call of one workload. Its counts are narrow, since rows are most of the store's memory.
type row struct {
	heard second
	// calledUntil is when its last call is forgotten. It may be heard of for longer, if other routes draw on its bulkhead or limits.
	calledUntil second
	// seconds is a ring, whose newest is heard.
	seconds [window + 1]counts
	// periods is a ring too, of one window each, so latency covers one to two windows.
	periods [2]latencies
	steps   steps
	limits  []limit
}

type counts struct {
	ended     [spec.NumOutcomes]uint32
	fallbacks uint32
}

type latencies struct {
	buckets [spec.LatencyBuckets]uint32
	micros  uint64
}

// maxMicros bounds the latency that a report adds for each call, so that no sum wraps.
const maxMicros = uint64(time.Hour / time.Microsecond)

func (r *row) add(now second, stats *spec.Stats) {
	for s := max(r.heard+1, now-window); s <= now; s++ {
		r.seconds[s%(window+1)] = counts{}
		for i := range r.limits {
			r.limits[i].seconds[s%(window+1)] = verdicts{}
		}
	}
	for p := max(r.heard/window+1, now/window-1); p <= now/window; p++ {
		r.periods[p%2] = latencies{}
	}
	r.steps.advance(r.heard, now)
	if r.heard = now; stats.Outcomes != (spec.ByOutcome{}) || stats.InFlight > 0 {
		r.calledUntil = now + rowsLast + 1
	}

	c, l := &r.seconds[now%(window+1)], &r.periods[now/window%2]
	var ended uint64
	for e, n := range stats.Outcomes {
		ended += raise(&c.ended[e], n)
	}
	raise(r.steps.at(now), ended)
	for _, use := range stats.Limits {
		r.addLimit(now, use)
	}
	raise(&c.fallbacks, stats.Fallbacks)
	var timed uint64
	for i, n := range stats.Latency.Counts {
		timed += raise(&l.buckets[stats.Latency.First+i], n)
	}
	l.micros += min(stats.Latency.Micros, min(timed, math.MaxInt32)*maxMicros, math.MaxUint64-l.micros)
}

func (r *row) called(now second) bool { return now < r.calledUntil }

// raise stops at the largest count, and returns how much it added.
func raise(count *uint32, by uint64) uint64 {
	by = min(by, uint64(math.MaxUint32-*count))
	*count += uint32(by)
	return by
}

// addTo adds the row's recent calls to a sum.
func (r *row) addTo(s *sum, now second) {
	for at := max(0, now-window); at < now && at <= r.heard; at++ {
		c := &r.seconds[at%(window+1)]
		for e, n := range c.ended {
			s.ended[e] += uint64(n)
		}
		s.fallbacks += uint64(c.fallbacks)
	}
	for p := max(0, now/window-1); p <= r.heard/window; p++ {
		l := &r.periods[p%2]
		for b, n := range l.buckets {
			s.latency.Add(b, uint64(n))
		}
		s.latency.Micros += l.micros
	}
}
