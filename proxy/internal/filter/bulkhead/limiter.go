package bulkhead

import (
	"math"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/filter"
)

const (
	// A round lasts at least minRoundLength, and takes at least minRoundCalls.
	minRoundLength, minRoundCalls = 100 * time.Millisecond, 30
	// Where latencies vary widely, a round goes on until their mean is known to within maxMargin, or it has maxRoundCalls.
	maxMargin, maxRoundCalls = 0.2, 300
	// A round that drops more than this share of its calls shows overload, whatever its latency.
	maxDroppedPercent = 10

	// Latency above maxLatencyRatio times the baseline is queueing, and the limit is cut to aim at targetLatencyRatio.
	maxLatencyRatio, targetLatencyRatio = 1.5, 1.25
	// One slow round multiplies the limit by no less than minCutFactor, and a round of drops by dropCutFactor.
	minCutFactor, dropCutFactor = 0.5, 0.7
	// roundsBeforeCut is how many rounds in a row must show overload before a limit that is half unused is cut.
	roundsBeforeCut = 3

	// A full pool checks its baseline every checkEvery, or every checkRounds if rounds are long.
	checkEvery, checkRounds = 30 * time.Second, 20
	// A check has found a queue if latency falls below this share of the baseline.
	checkGain = 0.85
)

// limiter is the adaptive concurrency limit: it finds how many calls a target can take before they queue there. It compares
// each round's latency with a baseline, the latency without a queue. Its Pool locks it, and tells it the time.
//
// The baseline follows latency down at once, but up only when so few calls are in flight that they cannot be the cause.
// So overload never becomes the norm, and a target that has simply become slower is measured again at minLimit.
type limiter struct {
	minLimit, maxLimit, limit int
	// baseline is a logarithm, as filter.Round.LogMean gives, and 0 until it is known.
	baseline float64
	sampler  filter.Sampler
	// skip counts the calls still to end that were admitted before the last cut. They say nothing of the new limit.
	skip             int
	overloadedRounds int

	// A baseline first measured under overload includes a queue. A check halves the limit for as long as that
	// lowers latency. resume is the limit to go back to, and 0 when no check is running.
	resume    int
	nextCheck time.Duration
}

func newLimiter(minLimit, maxLimit int) *limiter {
	return &limiter{minLimit: minLimit, maxLimit: maxLimit, limit: maxLimit}
}

func (l *limiter) setBounds(minLimit, maxLimit int) {
	if l.limit == l.maxLimit {
		l.limit = maxLimit // The limit has not been cut, so it follows the maximum.
	}
	l.minLimit, l.maxLimit = minLimit, maxLimit
	l.set(l.limit)
}

func (l *limiter) set(limit int) { l.limit = min(max(limit, l.minLimit), l.maxLimit) }

// observe takes one call's sample, and moves the limit if that completes a round.
func (l *limiter) observe(now time.Duration, s filter.Sample) {
	if l.skip > 0 {
		l.skip--
		return
	}
	if l.sampler.Round(now).Calls() == 0 {
		l.sampler.Restart(now) // A round begins with its first sample, so idle time is no part of it.
	}
	l.sampler.Add(s)
	r := l.sampler.Round(now)
	if !complete(r) {
		return
	}
	l.sampler.End(r)
	switch {
	case dropping(r):
		l.resume = 0
		l.backOff(r, dropCutFactor)
	case l.resume > 0:
		l.continueCheck(now, r)
	default:
		l.followLatency(now, r)
	}
}

// complete reports whether a round is enough to act on. It needs as many calls as were in flight, since the quick ones end first.
func complete(r filter.Round) bool {
	if r.Calls() < int64(max(minRoundCalls, r.Peak)) || r.Length < minRoundLength {
		return false
	}
	if dropping(r) || r.Calls() >= maxRoundCalls {
		return true
	}
	_, margin := r.LogMean()
	return margin <= maxMargin
}

func dropping(r filter.Round) bool { return r.Dropped*100 > maxDroppedPercent*r.Calls() }

func (l *limiter) followLatency(now time.Duration, r filter.Round) {
	mean, margin := r.LogMean()
	l.updateBaseline(r, mean, margin)
	if mean-margin > l.baseline+math.Log(maxLatencyRatio) {
		l.backOff(r, max(minCutFactor, targetLatencyRatio*math.Exp(l.baseline-mean)))
		return
	}
	l.overloadedRounds = 0
	switch {
	case l.full(r) && l.limit > l.minLimit && now >= l.nextCheck:
		l.halve(r)
	case l.inUse(r):
		l.set(l.limit + int(math.Sqrt(float64(l.limit))))
	}
}

func (l *limiter) updateBaseline(r filter.Round, mean, margin float64) {
	switch rise := mean - l.baseline; {
	case l.baseline == 0, rise > margin && r.Peak <= l.minLimit:
		l.baseline = mean
	case rise < -margin:
		l.baseline += (rise + margin) / 2
	case rise <= margin && !l.full(r):
		l.baseline += rise / 8 // This is noise, which must even out or the luckiest round would become the baseline.
	}
}

func (l *limiter) full(r filter.Round) bool { return r.Peak >= l.limit }

// inUse reports whether the round says anything about the limit. A limit that is not in use is not raised.
func (l *limiter) inUse(r filter.Round) bool { return 2*r.Peak >= l.limit }

func (l *limiter) backOff(r filter.Round, factor float64) {
	if r.Peak <= l.minLimit && !l.inUse(r) {
		return // Even the lowest limit would have held back no call.
	}
	l.overloadedRounds++
	if l.inUse(r) || l.overloadedRounds >= roundsBeforeCut {
		l.cut(r, int(factor*float64(min(l.limit, r.Peak))))
	}
}

func (l *limiter) cut(r filter.Round, limit int) {
	l.set(limit)
	l.skip = r.Peak
}

func (l *limiter) halve(r filter.Round) {
	l.resume = l.limit
	l.cut(r, l.limit/2)
}

func (l *limiter) continueCheck(now time.Duration, r filter.Round) {
	l.nextCheck = now + max(checkEvery, checkRounds*r.Length)
	mean, margin := r.LogMean()
	queued := mean+margin < l.baseline+math.Log(checkGain)
	if mean+margin < l.baseline {
		l.baseline = mean
	}
	if queued {
		l.halve(r)
		return
	}
	l.set(l.resume)
	l.resume = 0
}
