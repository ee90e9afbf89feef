package breaker

import (
	"math"
	"slices"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/filter"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// IdleClose is how long a half-open circuit waits for a call before it forgets the outage.
const IdleClose = 5 * time.Minute

// Never is NextChange's answer for a closed circuit.
const Never = time.Duration(math.MaxInt64)

// ProbeResult is the result of one round of probes.
type ProbeResult struct {
	// Number counts the circuit's verdicts from 1.
	Number    int
	At        time.Duration
	Succeeded bool
}

// NextChange returns the next moment at which the passing of time alone changes something.
func (b *Breaker) NextChange() time.Duration {
	switch b.state {
	case spec.Closed:
		return Never
	case spec.Open:
		return b.since + b.openFor()
	default:
		return max(b.since, min(b.lastCall+IdleClose, b.oldestProbeDue()))
	}
}

// Advance applies what time alone has changed. Every method that takes the time calls it first.
func (b *Breaker) Advance(now time.Duration) {
	for b.state != spec.Closed {
		at := b.NextChange()
		switch {
		case at > now:
			return
		case b.state == spec.Open:
			b.enter(spec.HalfOpen, at)
		case b.oldestProbeDue() <= at:
			b.expireOldestProbe(at)
		default:
			b.enter(spec.Closed, at)
		}
	}
}

func (b *Breaker) openFor() time.Duration {
	wait, most := b.rules.OpenFor.Std(), b.rules.MaxOpenFor.Std()
	for i := 0; i < b.failedRounds && wait < most; i++ {
		wait *= 2
	}
	return min(wait, most)
}

func (b *Breaker) oldestProbeDue() time.Duration {
	if len(b.round.slots) == 0 {
		return Never
	}
	return b.round.slots[0].admitted + b.rules.OpenFor.Std()
}

// expireOldestProbe keeps a probe that never ends from holding the circuit half-open.
func (b *Breaker) expireOldestProbe(at time.Duration) {
	oldest := b.round.slots[0]
	b.round.release(oldest.probe)
	if oldest.streaming {
		b.round.successes++
		b.decide(at)
	}
}

func (b *Breaker) endProbe(now time.Duration, t *Ticket, outcome filter.Verdict) {
	if held := b.round.release(t.probe); !held && t.streaming {
		return // It was counted when it expired.
	}
	switch outcome {
	case filter.Success:
		b.round.successes++
	case filter.Failure:
		b.round.failures++
	case filter.Ignored:
	}
	b.decide(now)
}

func (b *Breaker) decide(at time.Duration) {
	needed := (b.rules.Probes*b.rules.ProbeSuccessPercent + 99) / 100
	succeeded := b.round.successes >= needed
	if !succeeded && b.round.failures <= b.rules.Probes-needed {
		return
	}
	b.lastProbe = ProbeResult{Number: b.lastProbe.Number + 1, At: at, Succeeded: succeeded}
	if succeeded {
		b.enter(spec.Closed, at)
		return
	}
	b.failedRounds++
	b.enter(spec.Open, at)
}

// round is the probes of one half-open spell.
type round struct {
	// slots holds the probes under way, oldest first.
	slots               []slot
	admitted            int
	successes, failures int
}

type slot struct {
	probe     int
	admitted  time.Duration
	streaming bool
}

func (r *round) taken() int { return len(r.slots) + r.successes + r.failures }

func (r *round) admit(now time.Duration) (probe int) {
	r.admitted++
	r.slots = append(r.slots, slot{probe: r.admitted, admitted: now})
	return r.admitted
}

func (r *round) markStreaming(probe int) (held bool) {
	i := r.find(probe)
	if i >= 0 {
		r.slots[i].streaming = true
	}
	return i >= 0
}

func (r *round) release(probe int) (held bool) {
	i := r.find(probe)
	if i >= 0 {
		r.slots = slices.Delete(r.slots, i, i+1)
	}
	return i >= 0
}

func (r *round) find(probe int) int {
	return slices.IndexFunc(r.slots, func(s slot) bool { return s.probe == probe })
}
