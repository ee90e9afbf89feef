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

// slowdown divides the rate. This is the curve on which each call shortens the gap to the next by the same amount.
func (w *warmUp) slowdown(p *params) float64 {
	if p.period == 0 {
		return 1
	}
	return math.Sqrt(1 + (p.coldFactor*p.coldFactor-1)*(1-w.warmth))
}

// cooling is how long a warm bucket takes to go cold: as long as the warm rate takes to earn the calls that warmed it.
func (p *params) cooling() float64 { return float64(p.period) * 2 / (1 + p.coldFactor) }

// refillWarming moves the bucket towards now, but stops where it turns from warming to cooling, or its pause ends.
func (b *bucket) refillWarming(p *params, now time.Duration) {
	until, paused, before := now, b.at < b.pausedUntil, b.slowdown(p)
	if paused {
		until = min(until, b.pausedUntil)
	}
	goal, span := 0.0, -p.cooling()
	if b.at < b.loadedUntil {
		until, goal, span = min(until, b.loadedUntil), 1, float64(p.period)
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
		b.tokens += p.perSecond * (until - b.at).Seconds() * 2 / (before + b.slowdown(p))
	}
	b.tokens, b.at = min(b.tokens, b.size(p)), until
}

// load notes a call that is about to take a token.
func (b *bucket) load(p *params) {
	b.loadedUntil = min(max(b.loadedUntil, b.at)+p.coldInterval, b.at+p.maxLoadAhead)
	if size := b.size(p); b.tokens >= size {
		// A cold bucket's burst is its first second's calls. Refilled at once, it would start at twice the cold rate.
		lasts := min(p.timeFor((size-1)*b.slowdown(p)), time.Second, p.period)
		b.pausedUntil = b.at + time.Duration(float64(lasts)*(1-b.warmth))
	}
}

func (b *bucket) coldAt(p *params) time.Duration {
	loaded := max(0, b.loadedUntil-b.at)
	peak := min(1, b.warmth+float64(loaded)/float64(p.period))
	return b.at + loaded + time.Duration(peak*p.cooling())
}
