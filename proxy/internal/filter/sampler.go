package filter

import (
	"math"
	"sync/atomic"
	"time"
)

// MinLatency is the least latency that an adaptive limit tells apart. Below it, scheduling noise is several times the latency.
const MinLatency = 2 * time.Millisecond

// logScale is the fixed-point scale of a Sampler's logarithms, which lets it sum them with atomic integers.
const logScale = 1 << 30

// Sample is what one call showed of the load on its target.
type Sample struct {
	// Latency is how long the call waited for its response's head, or until it was dropped.
	Latency time.Duration
	// Dropped marks a call that got no useful answer, such as one that timed out.
	Dropped bool
	// Waiting is how many calls, this one included, were then waiting on the target. It is 0 if nobody counted.
	Waiting int
}

// Sampler sums samples in rounds for the adaptive limits, which are the bulkhead's and overload's. Each limit decides
// for itself when a round is long enough, and what to do about it.
//
// Add takes no lock, and is safe to call at any time. The owner must call the other methods one at a time.
type Sampler struct {
	served, dropped, waited, peak atomic.Int64
	logSum, logSquares            atomic.Int64
	began                         time.Duration
}

// Add counts a sample in the current round.
func (s *Sampler) Add(sample Sample) {
	for peak := s.peak.Load(); int64(sample.Waiting) > peak; peak = s.peak.Load() {
		s.peak.CompareAndSwap(peak, int64(sample.Waiting))
	}
	s.waited.Add(int64(sample.Latency))
	if sample.Dropped {
		s.dropped.Add(1)
		return
	}
	// Logarithms are relative to MinLatency, so a quicker call adds nothing to their sums.
	if sample.Latency > MinLatency {
		log := math.Log(float64(sample.Latency) / float64(MinLatency))
		s.logSum.Add(int64(log * logScale))
		s.logSquares.Add(int64(log * log * logScale))
	}
	s.served.Add(1)
}

// Round returns the current round so far, and leaves it running.
func (s *Sampler) Round(now time.Duration) Round {
	return Round{
		Length: now - s.began, Served: s.served.Load(), Dropped: s.dropped.Load(), Peak: int(s.peak.Load()),
		waited: s.waited.Load(), logSum: s.logSum.Load(), logSquares: s.logSquares.Load(),
	}
}

// End ends the round that Round has just returned. Calls that were added since then count in the next.
func (s *Sampler) End(r Round) {
	s.began += r.Length
	s.served.Add(-r.Served)
	s.dropped.Add(-r.Dropped)
	s.waited.Add(-r.waited)
	s.logSum.Add(-r.logSum)
	s.logSquares.Add(-r.logSquares)
	s.peak.Store(0)
}

// Restart discards the samples so far, and begins a round.
func (s *Sampler) Restart(now time.Duration) { s.End(s.Round(now)) }

// Round is the samples behind one decision of an adaptive limit.
type Round struct {
	Length          time.Duration
	Served, Dropped int64
	// Peak is the highest Waiting of any sample.
	Peak int

	waited, logSum, logSquares int64
}

// Calls counts the served and the dropped calls together.
func (r Round) Calls() int64 { return r.Served + r.Dropped }

// Mean returns the mean latency of all calls, or 0 if there were none.
func (r Round) Mean() time.Duration { return time.Duration(r.waited / max(1, r.Calls())) }

// LogMean returns the mean logarithm of the served calls' latencies, in which one very slow call does not outweigh a hundred
// ordinary ones. margin is how far off chance alone may have put it: two standard errors. The round must have a served call.
func (r Round) LogMean() (mean, margin float64) {
	n := float64(r.Served)
	mean = float64(r.logSum) / logScale / n
	variance := max(0, float64(r.logSquares)/logScale/n-mean*mean)
	return mean + math.Log(float64(MinLatency)), 2 * math.Sqrt(variance/n)
}
