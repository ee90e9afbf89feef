package bulkhead

import (
	"math"
	"time"
)

const (
	// A round lasts at least this long, and takes at least this many calls.
	roundLength = 100 * time.Millisecond
	roundCalls  = 30
	// Where latencies vary widely it goes on until their mean is known to about a fifth, or it has mostCalls.
	mostDoubt, mostCalls = 0.2, 300
	// Quicker calls count as taking this long: below it, scheduling noise is several times the latency.
	leastLatency = 2 * time.Millisecond
	// A round in which more than this share of calls was dropped shows overload, whatever its latency.
	droppedPercent = 10
)

type sampleKind uint8

const (
	unmeasured sampleKind = iota
	served
	dropped
)

// sample is what one call showed.
type sample struct {
	kind    sampleKind
	latency time.Duration
	// waiting is how many calls, this one included, were waiting on the target as it was answered.
	waiting int
}

// round is the samples behind one decision. It holds the logarithms of latencies,
// so that one very slow call does not outweigh a hundred ordinary ones.
type round struct {
	began           time.Duration
	served, dropped int
	peak            int
	sum, squares    float64
}

func (r *round) add(now time.Duration, s sample) {
	if r.calls() == 0 {
		r.began = now
	}
	r.peak = max(r.peak, s.waiting)
	if s.kind == dropped {
		r.dropped++
		return
	}
	latency := math.Log(float64(max(s.latency, leastLatency)))
	r.served++
	r.sum += latency
	r.squares += latency * latency
}

func (r *round) calls() int { return r.served + r.dropped }

// complete also waits for as many calls as were under way, since the first to end are the quick ones.
func (r *round) complete(now time.Duration) bool {
	if r.calls() < max(roundCalls, r.peak) || now-r.began < roundLength {
		return false
	}
	if r.dropping() || r.calls() >= mostCalls {
		return true
	}
	_, doubt := r.latency()
	return doubt <= mostDoubt
}

func (r *round) dropping() bool { return r.dropped*100 > droppedPercent*r.calls() }

// latency returns the mean, and how far off chance alone may have put it: two standard errors.
func (r *round) latency() (mean, doubt float64) {
	n := float64(r.served)
	mean = r.sum / n
	return mean, 2 * math.Sqrt(max(0, r.squares/n-mean*mean)/n)
}
