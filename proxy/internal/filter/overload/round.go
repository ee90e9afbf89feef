package overload

import (
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/filter"
)

// round is one round of samples, with the backlog at either end of it. A call is dropped if it timed out or its caller left.
type round struct {
	filter.Round
	// These count the calls that were waiting on the server as the round began, and as it ended.
	waitingBefore, waitingAfter int64
}

// leastEvidence is the fewest calls that can show overload. One slow call to an idle server does not.
const leastEvidence = 10

func (r round) busy() bool { return r.Calls()+r.waitingAfter >= leastEvidence }

// stalled reports a server that hangs, and so gives no latency to measure.
func (r round) stalled() bool { return r.Calls() == 0 && r.waitingBefore >= leastEvidence }

// piling reports that calls came in much faster than they ended.
func (r round) piling() bool { return r.waitingAfter-r.waitingBefore > max(floor, r.Calls()/2) }

// abandoned reports that the mean is mostly the callers' patience, and not the server's latency.
func (r round) abandoned() bool { return r.Dropped > r.Served }

// answeredIn is how many calls the server answers in d. By Little's law, that many may wait if each is to take d.
func (r round) answeredIn(d time.Duration) float64 {
	return float64(r.Served) * d.Seconds() / r.Length.Seconds()
}

// headingPast reports a growing queue that is already longer than d. The mean shows that only
// as those calls end, by when the queue is several times as long and its callers have left.
func (r round) headingPast(d time.Duration) bool {
	return r.piling() && r.Mean() > d/4 && float64(r.waitingAfter) > max(leastEvidence, r.answeredIn(d))
}
