package ratelimit

import "time"

const windowSlots = 10

// slidingWindow counts the calls of the last span of time.
type slidingWindow struct {
	// slots runs from the oldest, which is partly outside the span, to the one being filled, which began at start.
	slots        [windowSlots + 1]int
	start, width time.Duration
}

// newSlidingWindow returns an empty window.
func newSlidingWindow(span, now time.Duration) slidingWindow {
	return slidingWindow{start: now, width: span / windowSlots}
}

// span is the time that the window covers.
func (w *slidingWindow) span() time.Duration { return w.width * windowSlots }

// add counts a call.
func (w *slidingWindow) add(now time.Duration) {
	w.slide(now)
	w.slots[windowSlots]++
}

// count takes the calls of the oldest slot to have been evenly spread.
func (w *slidingWindow) count(now time.Duration) float64 {
	w.slide(now)
	gone := float64(max(0, now-w.start)) / float64(w.width)
	return float64(w.sum()) - gone*float64(w.slots[0])
}

// check admits a call while the window holds fewer than count.
func (w *slidingWindow) check(now time.Duration, count int) decision {
	if w.count(now) < float64(count) {
		return decision{admit: true}
	}
	left := w.sum()
	for i, calls := range w.slots {
		if left -= calls; left < count {
			return decision{wait: w.start + time.Duration(i+1)*w.width - now}
		}
	}
	return decision{wait: never}
}

func (w *slidingWindow) sum() (calls int) {
	for _, n := range w.slots {
		calls += n
	}
	return calls
}

func (w *slidingWindow) slide(now time.Duration) {
	if now-w.start < w.width {
		return
	}
	steps := int64((now - w.start) / w.width)
	kept := copy(w.slots[:], w.slots[min(steps, windowSlots+1):])
	clear(w.slots[kept:])
	w.start += time.Duration(steps) * w.width
}

// recentPeak is the highest value of the last half to whole span of time.
type recentPeak struct {
	latest, earlier int
	start, half     time.Duration
}

// newRecentPeak returns a peak of 0.
func newRecentPeak(span, now time.Duration) recentPeak { return recentPeak{start: now, half: span / 2} }

// observe takes in a value, and returns the peak.
func (p *recentPeak) observe(now time.Duration, value int) int {
	switch age := now - p.start; {
	case age >= 2*p.half:
		p.latest, p.earlier, p.start = 0, 0, now
	case age >= p.half:
		p.latest, p.earlier, p.start = 0, p.latest, p.start+p.half
	}
	p.latest = max(p.latest, value)
	return max(p.latest, p.earlier)
}
