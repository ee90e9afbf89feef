package ratelimit

import "time"

// bucket is a token bucket that is refilled continuously.
type bucket struct {
	// tokens is what it held at the time at. It is negative if tokens have been taken ahead.
	tokens float64
	at     time.Duration
	warmUp
}

func newBucket(p *params, now time.Duration) bucket {
	b := bucket{at: now, warmUp: warmUp{loadedUntil: now, pausedUntil: now}}
	b.tokens = b.size(p)
	return b
}

// size is smaller while the bucket is cold, but always holds one token: otherwise none could pass to warm it.
func (b *bucket) size(p *params) float64 { return max(min(1, p.size), p.size/b.slowdown(p)) }

// refill brings the bucket to a moment. An earlier one, read before a lock was won, changes nothing.
func (b *bucket) refill(p *params, now time.Duration) {
	for b.at < now && p.period > 0 {
		b.refillWarming(p, now)
	}
	if b.at < now {
		b.tokens, b.at = min(p.size, b.tokens+p.perSecond*(now-b.at).Seconds()), now
	}
}

// wait returns how long after the last refill there will be that many tokens, at the present rate.
func (b *bucket) wait(p *params, tokens float64) time.Duration {
	wait := p.timeFor((tokens - b.tokens) * b.slowdown(p))
	if wait > 0 && wait < never {
		wait += max(0, b.pausedUntil-b.at)
	}
	return wait
}

func (b *bucket) take(p *params) {
	if p.period > 0 {
		b.load(p)
	}
	b.tokens--
}

// refund returns only what the time since has not, or a bucket that had filled up again would pass its size.
func (b *bucket) refund(p *params, held time.Duration) {
	b.tokens = min(b.size(p), b.tokens+max(0, 1-p.perSecond*held.Seconds()))
}

// idleAt returns when the bucket, left alone, will be the same as a new one.
func (b *bucket) idleAt(p *params) time.Duration {
	if p.period == 0 {
		return b.at + p.timeFor(p.size-b.tokens)
	}
	var cold bucket
	return max(b.coldAt(p), max(b.at, b.pausedUntil)+p.timeFor((cold.size(p)-b.tokens)*p.coldFactor))
}
