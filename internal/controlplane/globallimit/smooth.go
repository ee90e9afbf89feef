package globallimit

import (
	"math"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

const (
	// enoughCalls is how many calls it takes to tell a pod's rate from noise.
	enoughCalls  = 20
	maxSmoothing = 10 * time.Second
	// deviations is how many standard deviations from its mean a reading must be to count as a real change.
	deviations = 3
)

// smoother keeps shares from chasing noise. A sidecar reports the calls of one second, and where many pods share a
// rate those are few: a pod that chanced to make none would lose its share just as it needed it.
type smoother struct {
	// oneCall is the part of the limit that a single call shows as.
	oneCall float64
	// timeConstant is 0 when a pod's equal part of the limit is enough calls to need no smoothing.
	timeConstant time.Duration
}

// newSmoother takes a perSecond of 0 for a limit that is no rate.
func newSmoother(perSecond float64, pods int) smoother {
	if perSecond == 0 {
		return smoother{}
	}
	// An exponential mean is as steady as a simple mean over twice its time constant.
	seconds := (enoughCalls*float64(pods)/perSecond - 1) / 2
	return smoother{
		oneCall:      1 / max(perSecond, enoughCalls),
		timeConstant: time.Duration(min(max(0, seconds), maxSmoothing.Seconds()) * float64(time.Second)),
	}
}

// next moves a mean towards a reading: at once if chance cannot explain the difference, or if that no longer matters.
func (s smoother) next(mean, reading float64, elapsed time.Duration) float64 {
	gap := math.Abs(reading - mean)
	significant := gap > deviations*math.Sqrt(s.oneCall*max(mean, reading))
	negligible := gap < s.oneCall/100
	if s.timeConstant == 0 || significant || negligible {
		return reading
	}
	// elapsed is capped because, after a long idle period, the reading itself may be recent.
	weight := 1 - math.Exp(-float64(min(elapsed, 2*spec.GlobalInterval))/float64(s.timeConstant))
	return mean + (reading-mean)*weight
}
