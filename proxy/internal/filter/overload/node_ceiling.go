package overload

import (
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/filter"
)

const (
	// Latency above maxLatencyRatio times the baseline is queueing.
	maxLatencyRatio = 2
	// The baseline is the plain mean of the first warmUpCalls. After them it is a moving mean over about baselineWindow,
	// which is slow enough that a queue has not become the baseline by the time that the load average shows it.
	warmUpCalls, baselineWindow = 200, 2 * time.Minute
	// The baseline is trusted once it has been stable for this long, because a pod may start under overload.
	trustAfter = 3 * time.Second
)

// nodeCeiling is the ceiling that the node's CPU and load thresholds move, with the baseline latency that it aims by.
type nodeCeiling struct {
	ceiling
	// baseline is the latency when calls do not queue, or 0 if that is not known. It is a mean: the fastest
	// call is often a health check or a cache hit, and would make the server seem to have no capacity.
	baseline  time.Duration
	calls     int64
	stableFor time.Duration
	// These describe the round before.
	wasQueued, wasFailing bool
}

// update moves the baseline and the ceiling by one round.
func (n *nodeCeiling) update(r round, nodeBusy bool) {
	failing := r.stalled() || r.mostlyDropped()
	queued := failing || n.showsQueue(r)
	// A busy node alone proves nothing, since the work may be a neighbour's. Nor does one slow round.
	overloaded := nodeBusy && queued && n.wasQueued
	baselineInDoubt := n.atMinimum() || n.stableFor < trustAfter && r.hasEnoughCalls()
	switch {
	case n.baseline == 0 && n.atMinimum():
		if !failing && !n.wasFailing {
			n.learnAtMinimum(r)
		}
		overloaded = n.baseline == 0 && (nodeBusy || r.waitingBefore > minCeiling)
	case overloaded && baselineInDoubt:
		n.baseline, n.calls = 0, 0 // This cuts the ceiling to its minimum, where the baseline is measured again.
	case !failing && n.mayLearnFrom(r):
		n.learn(r)
		if !queued && n.stableFor < trustAfter {
			n.stableFor += r.Length
		}
	}
	if r.Calls() > 0 || failing {
		n.wasQueued, n.wasFailing = queued, failing
	}
	n.adjust(r, maxLatencyRatio*n.baseline, overloaded)
}

// showsQueue goes by latency, or by the backlog while there is no baseline.
func (n *nodeCeiling) showsQueue(r round) bool {
	if n.baseline == 0 {
		return r.backlogGrowing()
	}
	return r.Mean() > maxLatencyRatio*n.baseline
}

// learnAtMinimum takes a baseline and trusts it at once: so few calls cannot be a queue, once any backlog has gone.
func (n *nodeCeiling) learnAtMinimum(r round) {
	if r.Served > 0 && r.waitingBefore <= minCeiling {
		n.learn(r)
		n.stableFor = trustAfter
	}
}

// mayLearnFrom keeps the queue that a lowered ceiling allows from becoming the norm, which would raise the ceiling without end.
func (n *nodeCeiling) mayLearnFrom(r round) bool {
	if r.Served == 0 || r.backlogGrowing() {
		return false
	}
	if !n.lowered() || n.baseline == 0 {
		return true
	}
	nearYoungBaseline := n.calls < warmUpCalls && r.Mean() < n.baseline*5/4
	return r.Mean() < n.baseline || nearYoungBaseline
}

func (n *nodeCeiling) learn(r round) {
	mean := max(r.Mean(), filter.MinLatency)
	if n.baseline > 0 {
		mean = min(mean, maxLatencyRatio*n.baseline)
	}
	weight := min(1, r.Length.Seconds()/baselineWindow.Seconds())
	if n.calls < warmUpCalls {
		n.calls += r.Calls()
		weight = float64(r.Calls()) / float64(n.calls)
	}
	n.baseline += time.Duration(weight * float64(mean-n.baseline))
}
