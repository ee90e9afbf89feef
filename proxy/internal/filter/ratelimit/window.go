package ratelimit

import "time"

const windowSlots = 10

// Window counts the calls of the last span of time.
type Window struct {
	// slots runs from the oldest, which is partly outside the span, to the one being filled, which began at start.
	slots        [windowSlots + 1]int
	start, width time.Duration
}

// NewWindow returns an empty window.
func NewWindow(span, now time.Duration) Window { return Window{start: now, width: span / windowSlots} }

// Span is the time that the window covers.
func (w *Window) Span() time.Duration { return w.width * windowSlots }

// Add counts a call.
func (w *Window) Add(now time.Duration) {
	w.slide(now)
	w.slots[windowSlots]++
}

// Count takes the calls of the oldest slot to have been evenly spread.
func (w *Window) Count(now time.Duration) float64 {
	w.slide(now)
	gone := float64(max(0, now-w.start)) / float64(w.width)
	return float64(w.sum()) - gone*float64(w.slots[0])
}

// Check admits a call while the window holds fewer than count.
func (w *Window) Check(now time.Duration, count int) Decision {
	if w.Count(now) < float64(count) {
		return Decision{Admit: true}
	}
	left := w.sum()
	for i, calls := range w.slots {
		if left -= calls; left < count {
			return Decision{Wait: w.start + time.Duration(i+1)*w.width - now}
		}
	}
	return Decision{Wait: Never}
}

func (w *Window) sum() (calls int) {
	for _, n := range w.slots {
		calls += n
	}
	return calls
}

func (w *Window) slide(now time.Duration) {
	if now-w.start < w.width {
		return
	}
	steps := int64((now - w.start) / w.width)
	kept := copy(w.slots[:], w.slots[min(steps, windowSlots+1):])
	clear(w.slots[kept:])
	w.start += time.Duration(steps) * w.width
}

// Peak is the highest value of the last half to whole span of time.
type Peak struct {
	latest, earlier int
	start, half     time.Duration
}

// NewPeak returns a peak of 0.
func NewPeak(span, now time.Duration) Peak { return Peak{start: now, half: span / 2} }

// Note takes in a value, and returns the peak.
func (p *Peak) Note(now time.Duration, value int) int {
	switch age := now - p.start; {
	case age >= 2*p.half:
		p.latest, p.earlier, p.start = 0, 0, now
	case age >= p.half:
		p.latest, p.earlier, p.start = 0, p.latest, p.start+p.half
	}
	p.latest = max(p.latest, value)
	return max(p.latest, p.earlier)
}
