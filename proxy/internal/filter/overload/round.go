package overload

import "time"

// round is what the server did in the time behind one decision.
type round struct {
	length time.Duration
	// unanswered calls timed out or were given up on. waited is the sum over both kinds.
	answered, unanswered int64
	waited               time.Duration
	// These count the calls that were waiting as the round began, and as it ended.
	waitingBefore, waitingAfter int64
}

// leastEvidence is the fewest calls that can show overload. One slow call to an idle server does not.
const leastEvidence = 10

func (r *round) ended() int64 { return r.answered + r.unanswered }

func (r *round) mean() time.Duration { return r.waited / time.Duration(max(1, r.ended())) }

func (r *round) busy() bool { return r.ended()+r.waitingAfter >= leastEvidence }

// stalled reports a server that hangs, and so gives no latency to measure.
func (r *round) stalled() bool { return r.ended() == 0 && r.waitingBefore >= leastEvidence }

// piling reports that calls came in much faster than they ended.
func (r *round) piling() bool { return r.waitingAfter-r.waitingBefore > max(floor, r.ended()/2) }

// abandoned reports that the mean is mostly the callers' patience, and not the server's latency.
func (r *round) abandoned() bool { return r.unanswered > r.answered }

// answeredIn is how many calls the server answers in d. By Little's law, that many may wait if each is to take d.
func (r *round) answeredIn(d time.Duration) float64 {
	return float64(r.answered) * d.Seconds() / r.length.Seconds()
}

// headingPast reports a growing queue that is already longer than d. The mean shows that only
// as those calls end, by when the queue is several times as long and its callers have left.
func (r *round) headingPast(d time.Duration) bool {
	return r.piling() && r.mean() > d/4 && float64(r.waitingAfter) > max(leastEvidence, r.answeredIn(d))
}
