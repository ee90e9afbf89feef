package ratelimit

import (
	"math"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// never is an endless wait. It is small enough to be added to a time without overflow.
const never = time.Duration(1 << 61)

// params is what one pod enforces of a limit.
type params struct {
	concurrent bool
	// permits is how many calls may be in flight, if concurrent is set.
	permits int

	// perSecond and size are those of the warm bucket.
	perSecond, size float64
	maxWait         time.Duration

	// period is 0, and coldFactor 1, with no warm-up.
	period     time.Duration
	coldFactor float64
	// Each call counts as load for coldInterval, so calls at the cold rate are unbroken load. At most maxLoadAhead is saved up.
	coldInterval, maxLoadAhead time.Duration
}

// newParams returns a share, from 0 to 1, of a valid limit.
func newParams(l *spec.RateLimit, share float64) params {
	count := float64(l.Count) * share
	if l.Concurrent {
		return params{concurrent: true, permits: int(math.Round(count))}
	}
	p := params{perSecond: count / l.Per.Std().Seconds(), maxWait: l.MaxWait.Std(), coldFactor: 1}
	switch {
	case l.Count == 0:
	case p.paced():
		p.size = 1
	default:
		// However small the share, its fractions of a token must be able to add up to one.
		p.size = 1 + float64(l.Burst-1)*share
	}
	if l.WarmUp != nil {
		p.period, p.coldFactor = l.WarmUp.Period.Std(), float64(l.WarmUp.ColdFactor)
		p.coldInterval = p.timeFor(p.coldFactor)
		p.maxLoadAhead = max(time.Second, l.Per.Std(), p.coldInterval)
	}
	return p
}

// paced reports whether calls queue for their turns.
func (p *params) paced() bool { return p.maxWait > 0 }

// timeFor returns how long the warm rate takes to earn tokens. It rounds down, so that what is lost
// stays in the bucket as a debt and a long queue does not drift.
func (p *params) timeFor(tokens float64) time.Duration {
	const floatError = 1e-3
	if tokens <= 0 {
		return 0
	}
	return time.Duration(min(tokens/p.perSecond*float64(time.Second)+floatError, float64(never)))
}
