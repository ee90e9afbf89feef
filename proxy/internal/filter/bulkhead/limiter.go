package bulkhead

import (
	"math"
	"time"
)

const (
	// Latency above tolerated times the baseline is queueing, and the limit is cut to aim at wanted times.
	tolerated, wanted = 1.5, 1.25
	// No one round cuts the limit to less than deepestCut of itself. A round of drops cuts it to dropCut.
	deepestCut, dropCut = 0.5, 0.7
	// patience is how many rounds in a row must show overload before a limit that is half unused is cut.
	patience = 3
	// A full pool checks its baseline every checkEvery, or every checkRounds if rounds are long.
	checkEvery, checkRounds = 30 * time.Second, 20
	// A check has found a queue if latency falls below this share of the baseline.
	checkGain = 0.85
)

// limiter finds how many calls a target can take before they queue there. It compares each round's latency
// with a baseline, the latency without a queue. It takes no lock and reads no clock.
//
// The baseline follows latency down at once, but up only when so few calls are under way that they cannot be
// the cause. So overload never becomes the norm, and a target that is simply slower is relearnt at the floor.
type limiter struct {
	floor, ceiling, limit int
	// baseline is a logarithm, as in round, and 0 until it is known.
	baseline float64
	round    round
	// stale counts the calls still to end that were admitted before the last cut.
	stale      int
	overloaded int

	// A baseline first learnt under overload has a queue in it. A check halves the limit for as long as that
	// lowers latency. resume is the limit to go back to, and 0 when no check is under way.
	resume    int
	nextCheck time.Duration
}

func newLimiter(floor, ceiling int) *limiter {
	return &limiter{floor: floor, ceiling: ceiling, limit: ceiling}
}

func (l *limiter) setBounds(floor, ceiling int) {
	if l.limit == l.ceiling {
		l.limit = ceiling // Nothing has been found against a higher one.
	}
	l.floor, l.ceiling = floor, ceiling
	l.set(l.limit)
}

func (l *limiter) set(limit int) { l.limit = min(max(limit, l.floor), l.ceiling) }

func (l *limiter) observe(now time.Duration, s sample) {
	if l.stale > 0 {
		l.stale--
		return
	}
	if l.round.add(now, s); !l.round.complete(now) {
		return
	}
	switch {
	case l.round.dropping():
		l.resume = 0
		l.backOff(dropCut)
	case l.resume > 0:
		l.continueCheck(now)
	default:
		l.followLatency(now)
	}
	l.round = round{}
}

func (l *limiter) followLatency(now time.Duration) {
	mean, doubt := l.round.latency()
	l.learn(mean, doubt)
	if mean-doubt > l.baseline+math.Log(tolerated) {
		l.backOff(max(deepestCut, wanted*math.Exp(l.baseline-mean)))
		return
	}
	l.overloaded = 0
	switch {
	case l.full() && l.limit > l.floor && now >= l.nextCheck:
		l.halve()
	case l.inUse():
		l.set(l.limit + int(math.Sqrt(float64(l.limit))))
	}
}

func (l *limiter) learn(mean, doubt float64) {
	switch rise := mean - l.baseline; {
	case l.baseline == 0, rise > doubt && l.round.peak <= l.floor:
		l.baseline = mean
	case rise < -doubt:
		l.baseline += (rise + doubt) / 2
	case rise <= doubt && !l.full():
		l.baseline += rise / 8 // Only noise, which must even out or the luckiest round would become the baseline.
	}
}

func (l *limiter) full() bool { return l.round.peak >= l.limit }

// inUse reports whether the round says anything about the limit. One that is not in use is not raised.
func (l *limiter) inUse() bool { return 2*l.round.peak >= l.limit }

func (l *limiter) backOff(share float64) {
	if l.round.peak <= l.floor && !l.inUse() {
		return // No limit that may be set would have held back a call.
	}
	if l.overloaded++; l.inUse() || l.overloaded >= patience {
		l.cut(int(share * float64(min(l.limit, l.round.peak))))
	}
}

func (l *limiter) cut(limit int) {
	l.set(limit)
	l.stale = l.round.peak
}

func (l *limiter) halve() {
	l.resume = l.limit
	l.cut(l.limit / 2)
}

func (l *limiter) continueCheck(now time.Duration) {
	l.nextCheck = now + max(checkEvery, checkRounds*(now-l.round.began))
	mean, doubt := l.round.latency()
	queued := mean+doubt < l.baseline+math.Log(checkGain)
	if mean+doubt < l.baseline {
		l.baseline = mean
	}
	if queued {
		l.halve()
		return
	}
	l.set(l.resume)
	l.resume = 0
}
