package breaker

import (
	"time"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// entry is one call in a window. The zero value is a prompt success.
type entry uint8

const (
	failed entry = 1 << iota
	slow
)

type tally struct{ calls, failures, slow int }

func (e entry) tally() tally { return tally{1, int(e & failed), int(e&slow) >> 1} }

func (t *tally) add(u tally) { *t = tally{t.calls + u.calls, t.failures + u.failures, t.slow + u.slow} }

func (t *tally) remove(u tally) { t.add(tally{-u.calls, -u.failures, -u.slow}) }

// window holds the recent calls.
type window interface {
	// add enters a call and returns its place.
	add(now time.Duration, e entry) int64
	// markFailed amends the call at a place, unless it has left the window.
	markFailed(now time.Duration, place int64) bool
	// total counts the calls that are in the window now.
	total(now time.Duration) tally
	clear()
}

func newWindow(rules spec.Breaker) window {
	if rules.WindowCalls > 0 {
		return &countWindow{size: int64(rules.WindowCalls)}
	}
	return &timeWindow{bucketLength: rules.Window.Std() / buckets}
}

const buckets = 10

// timeWindow is the bucket that is filling and the nine before it.
type timeWindow struct {
	bucketLength time.Duration
	newest       int64
	buckets      [buckets]tally
	sum          tally
}

func (w *timeWindow) roll(now time.Duration) {
	present := int64(now / w.bucketLength)
	for n := max(w.newest+1, present-buckets+1); n <= present; n++ {
		w.sum.remove(w.buckets[n%buckets])
		w.buckets[n%buckets] = tally{}
	}
	w.newest = present
}

func (w *timeWindow) add(now time.Duration, e entry) int64 {
	w.roll(now)
	w.buckets[w.newest%buckets].add(e.tally())
	w.sum.add(e.tally())
	return w.newest
}

func (w *timeWindow) markFailed(now time.Duration, place int64) bool {
	w.roll(now)
	if place <= w.newest-buckets {
		return false
	}
	w.buckets[place%buckets].failures++
	w.sum.failures++
	return true
}

func (w *timeWindow) total(now time.Duration) tally {
	w.roll(now)
	return w.sum
}

func (w *timeWindow) clear() { *w = timeWindow{bucketLength: w.bucketLength} }

// countWindow is the last size calls. It grows as they come, so a circuit that is hardly called stays small.
type countWindow struct {
	size    int64
	added   int64
	entries []entry
	sum     tally
}

func (w *countWindow) add(_ time.Duration, e entry) int64 {
	place := w.added
	w.added++
	if place < w.size {
		w.entries = append(w.entries, e)
	} else {
		w.sum.remove(w.entries[place%w.size].tally())
		w.entries[place%w.size] = e
	}
	w.sum.add(e.tally())
	return place
}

func (w *countWindow) markFailed(_ time.Duration, place int64) bool {
	if place < w.added-w.size {
		return false
	}
	w.entries[place%w.size] |= failed
	w.sum.failures++
	return true
}

func (w *countWindow) total(time.Duration) tally { return w.sum }

func (w *countWindow) clear() { *w = countWindow{size: w.size, entries: w.entries[:0]} }
