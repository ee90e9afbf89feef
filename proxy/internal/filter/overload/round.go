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

// minOverloadCalls is the fewest calls that can show overload. One slow call to an idle server does not.
const minOverloadCalls = 10

func (r round) hasEnoughCalls() bool { return r.Calls()+r.waitingAfter >= minOverloadCalls }

// stalled reports a server that hangs, and so gives no latency to measure.
func (r round) stalled() bool { return r.Calls() == 0 && r.waitingBefore >= minOverloadCalls }

// backlogGrowing reports that calls came in much faster than they ended.
func (r round) backlogGrowing() bool {
	return r.waitingAfter-r.waitingBefore > max(minCeiling, r.Calls()/2)
}

// mostlyDropped reports that the mean measures the callers' timeouts more than the server's latency.
func (r round) mostlyDropped() bool { return r.Dropped > r.Served }

// servedIn is how many calls the server answers in d. By Little's law, that many may wait if each is to take d.
func (r round) servedIn(d time.Duration) float64 {
	return float64(r.Served) * d.Seconds() / r.Length.Seconds()
}

// backlogExceeds reports a growing queue that is already longer than d. The mean shows that only
// as those calls end, by when the queue is several times as long and its callers have left.
func (r round) backlogExceeds(d time.Duration) bool {
	return r.backlogGrowing() && r.Mean() > d/4 && float64(r.waitingAfter) > max(minOverloadCalls, r.servedIn(d))
}
