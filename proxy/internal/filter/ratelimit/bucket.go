package ratelimit

import "time"

// bucket is a token bucket that is refilled continuously.
type bucket struct {
	// tokens is what it held at the moment at. It is negative if turns have been taken ahead.
	tokens float64
	at     time.Duration
	warmUp
}

func newBucket(r *Rule, now time.Duration) bucket {
	b := bucket{at: now, warmUp: warmUp{loadedUntil: now, pausedUntil: now}}
	b.tokens = b.size(r)
	return b
}

// size shrinks with the cold, but always has room for one call: otherwise none could pass to warm it.
func (b *bucket) size(r *Rule) float64 { return max(min(1, r.size), r.size/b.slowness(r)) }

// refill brings the bucket to a moment. An earlier one, read before a lock was won, changes nothing.
func (b *bucket) refill(r *Rule, now time.Duration) {
	for b.at < now && r.period > 0 {
		b.refillWarming(r, now)
	}
	if b.at < now {
		b.tokens, b.at = min(r.size, b.tokens+r.perSecond*(now-b.at).Seconds()), now
	}
}

// wait returns how long after the last refill there will be that many tokens, at the present rate.
func (b *bucket) wait(r *Rule, tokens float64) time.Duration {
	wait := r.timeFor((tokens - b.tokens) * b.slowness(r))
	if wait > 0 && wait < Never {
		wait += max(0, b.pausedUntil-b.at)
	}
	return wait
}

func (b *bucket) take(r *Rule) {
	if r.period > 0 {
		b.load(r)
	}
	b.tokens--
}

// refund returns only what the time since has not, or a bucket that had filled up again would pass its size.
func (b *bucket) refund(r *Rule, held time.Duration) {
	b.tokens = min(b.size(r), b.tokens+max(0, 1-r.perSecond*held.Seconds()))
}

// restsAt returns when the bucket, left alone, will be the same as a new one.
func (b *bucket) restsAt(r *Rule) time.Duration {
	if r.period == 0 {
		return b.at + r.timeFor(r.size-b.tokens)
	}
	var cold bucket
	return max(b.coldAt(r), max(b.at, b.pausedUntil)+r.timeFor((cold.size(r)-b.tokens)*r.coldFactor))
}
