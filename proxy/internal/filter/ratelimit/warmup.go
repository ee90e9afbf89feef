package ratelimit

import (
	"math"
	"time"
)

// warmUp is the part of a bucket that slows it while it is cold.
type warmUp struct {
	// warmth goes from 0 to 1 in a period of load, and falls whenever there is none.
	warmth                   float64
	loadedUntil, pausedUntil time.Duration
}

// slowness divides the rate. This is the curve on which each call shortens the gap to the next by the same amount.
func (w *warmUp) slowness(r *Rule) float64 {
	if r.period == 0 {
		return 1
	}
	return math.Sqrt(1 + (r.coldFactor*r.coldFactor-1)*(1-w.warmth))
}

// cooling is how long a warm bucket takes to go cold: as long as the warm rate takes to earn the calls that warmed it.
func (r *Rule) cooling() float64 { return float64(r.period) * 2 / (1 + r.coldFactor) }

// refillWarming moves the bucket towards now, as far as its warmth keeps one course.
func (b *bucket) refillWarming(r *Rule, now time.Duration) {
	until, paused, before := now, b.at < b.pausedUntil, b.slowness(r)
	if paused {
		until = min(until, b.pausedUntil)
	}
	goal, span := 0.0, -r.cooling()
	if b.at < b.loadedUntil {
		until, goal, span = min(until, b.loadedUntil), 1, float64(r.period)
	}
	switch arrival := b.at + time.Duration((goal-b.warmth)*span); {
	case b.warmth == goal:
	case arrival <= until:
		until, b.warmth = arrival, goal
	default:
		b.warmth += float64(until-b.at) / span
	}
	if !paused {
		// On this curve the mean of the two ends is exact.
		b.tokens += r.perSecond * (until - b.at).Seconds() * 2 / (before + b.slowness(r))
	}
	b.tokens, b.at = min(b.tokens, b.size(r)), until
}

// load notes a call that is about to take a token.
func (b *bucket) load(r *Rule) {
	b.loadedUntil = min(max(b.loadedUntil, b.at)+r.coldInterval, b.at+r.memory)
	if size := b.size(r); b.tokens >= size {
		// A cold bucket's burst is its first second's calls. Refilled at once, it would start at twice the cold rate.
		lasts := min(r.timeFor((size-1)*b.slowness(r)), time.Second, r.period)
		b.pausedUntil = b.at + time.Duration(float64(lasts)*(1-b.warmth))
	}
}

func (b *bucket) coldAt(r *Rule) time.Duration {
	loaded := max(0, b.loadedUntil-b.at)
	peak := min(1, b.warmth+float64(loaded)/float64(r.period))
	return b.at + loaded + time.Duration(peak*r.cooling())
}
