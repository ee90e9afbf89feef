// Package ratelimit holds the algorithms behind rateLimits. They are told the time, do no I/O and take no lock.
//
// A Rule is one limit's numbers. A Gate is its state for one key: permits, or a token bucket that may
// warm up and may have a queue. A Window and a Peak measure recent use.
package ratelimit

import (
	"math"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// Never is a wait with no end in sight. It leaves room to be added to a moment.
const Never = time.Duration(1 << 61)

// Rule is what one pod enforces of a limit.
type Rule struct {
	concurrent bool
	permits    int

	// perSecond and size are those of the warm bucket.
	perSecond, size float64
	maxWait         time.Duration

	// period is 0, and coldFactor 1, with no warm-up.
	period     time.Duration
	coldFactor float64
	// Each call is load for coldInterval, so calls at the cold rate are unbroken load. No more than memory of it is saved up.
	coldInterval, memory time.Duration
}

// NewRule returns a share, from 0 to 1, of a valid limit.
func NewRule(l *spec.RateLimit, share float64) Rule {
	count := float64(l.Count) * share
	if l.Concurrent {
		return Rule{concurrent: true, permits: int(math.Round(count))}
	}
	r := Rule{perSecond: count / l.Per.Std().Seconds(), maxWait: l.MaxWait.Std(), coldFactor: 1}
	switch {
	case l.Count == 0:
	case r.Paced():
		r.size = 1
	default:
		// However small the share, its fractions of a token must be able to add up to one.
		r.size = 1 + float64(l.Burst-1)*share
	}
	if l.WarmUp != nil {
		r.period, r.coldFactor = l.WarmUp.Period.Std(), float64(l.WarmUp.ColdFactor)
		r.coldInterval = r.timeFor(r.coldFactor)
		r.memory = max(time.Second, l.Per.Std(), r.coldInterval)
	}
	return r
}

// Paced reports whether calls queue for their turns.
func (r *Rule) Paced() bool { return r.maxWait > 0 }

// MaxWait is the longest that a call may queue.
func (r *Rule) MaxWait() time.Duration { return r.maxWait }

// PerSecond is the warm rate.
func (r *Rule) PerSecond() float64 { return r.perSecond }

// Permits is how many calls may be under way, if that is what the rule bounds.
func (r *Rule) Permits() int { return r.permits }

// timeFor returns how long the warm rate takes to earn tokens. It rounds down, so that what is lost
// stays in the bucket as a debt and a long queue does not drift.
func (r *Rule) timeFor(tokens float64) time.Duration {
	const floatError = 1e-3
	if tokens <= 0 {
		return 0
	}
	return time.Duration(min(tokens/r.perSecond*float64(time.Second)+floatError, float64(Never)))
}
