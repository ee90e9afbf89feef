package globallimit

import (
	"math"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

const (
	// enoughCalls is how many it takes to tell a pod's rate from chance.
	enoughCalls  = 20
	maxSmoothing = 10 * time.Second
	// deviations is how far from its mean a count must be to be news.
	deviations = 3
)

// smoother keeps shares from chasing noise. A sidecar reports the calls of one second, and where many pods share a
// rate those are few: a pod that chanced to make none would lose its share just as it needed it.
type smoother struct {
	// oneCall is the part of the limit that a single call shows as.
	oneCall float64
	// memory is 0 when a pod's equal part is enough calls.
	memory time.Duration
}

// newSmoother takes a perSecond of 0 for a limit that is no rate.
func newSmoother(perSecond float64, pods int) smoother {
	if perSecond == 0 {
		return smoother{}
	}
	// An exponential mean is as steady as a plain one over twice its memory.
	seconds := (enoughCalls*float64(pods)/perSecond - 1) / 2
	return smoother{
		oneCall: 1 / max(perSecond, enoughCalls),
		memory:  time.Duration(min(max(0, seconds), maxSmoothing.Seconds()) * float64(time.Second)),
	}
}

// next moves a mean towards a reading: at once if chance cannot explain the difference, or if that no longer matters.
func (s smoother) next(mean, reading float64, elapsed time.Duration) float64 {
	gap := math.Abs(reading - mean)
	if s.memory == 0 || gap > deviations*math.Sqrt(s.oneCall*max(mean, reading)) || gap < s.oneCall/100 {
		return reading
	}
	// The reading may have only just come, after a long rest.
	weight := 1 - math.Exp(-float64(min(elapsed, 2*spec.GlobalInterval))/float64(s.memory))
	return mean + (reading-mean)*weight
}
