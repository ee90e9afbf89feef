package overload

import (
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/filter"
)

const (
	// Latency beyond tolerance times the usual is queueing.
	tolerance = 2
	// The first firstCalls are simply averaged. After them the mean moves over about memory,
	// which is slow enough that a queue is not the norm by the time the load average shows it.
	firstCalls, memory = 200, 2 * time.Minute
	// The usual latency is trusted once it has held for this long. A pod may be born into overload.
	trustAfter = 3 * time.Second
)

// estimate is the node thresholds' ceiling, with what it has learnt of the server's capacity.
type estimate struct {
	ceiling
	// usual is the latency when calls do not queue, or 0 if that is not known. It is a mean: the fastest
	// call is often a health check or a cache hit, and would make the server seem to have no capacity.
	usual time.Duration
	calls int64
	held  time.Duration
	// These describe the round before.
	queued, troubled bool
}

func (e *estimate) judge(r round, hot bool) {
	troubled := r.stalled() || r.abandoned()
	queued := troubled || e.usual == 0 && r.piling() || e.usual > 0 && r.Mean() > tolerance*e.usual
	// A busy node alone proves nothing, since the work may be a neighbour's. Nor does one slow round.
	overloaded := hot && queued && e.queued
	switch {
	case e.usual == 0 && e.atFloor():
		if !troubled && !e.troubled {
			e.learnAtFloor(r)
		}
		overloaded = e.usual == 0 && (hot || r.waitingBefore > floor)
	case overloaded && (e.atFloor() || e.held < trustAfter && r.busy()):
		e.usual, e.calls = 0, 0 // Which cuts the ceiling to its floor, to learn it again there.
	case !troubled && e.mayLearnFrom(r):
		e.learn(r)
		if !queued && e.held < trustAfter {
			e.held += r.Length
		}
	}
	if r.Calls() > 0 || troubled {
		e.queued, e.troubled = queued, troubled
	}
	e.follow(r, tolerance*e.usual, overloaded)
}

// learnAtFloor trusts what it learns: so few calls cannot be a queue, once any backlog has gone.
func (e *estimate) learnAtFloor(r round) {
	if r.Served > 0 && r.waitingBefore <= floor {
		e.learn(r)
		e.held = trustAfter
	}
}

// mayLearnFrom keeps the queue that a lowered ceiling allows from becoming the norm, which would raise the ceiling without end.
func (e *estimate) mayLearnFrom(r round) bool {
	if r.Served == 0 || r.piling() {
		return false
	}
	return !e.lowered() || e.usual == 0 || r.Mean() < e.usual || e.calls < firstCalls && r.Mean() < e.usual*5/4
}

func (e *estimate) learn(r round) {
	mean := max(r.Mean(), filter.MinLatency)
	if e.usual > 0 {
		mean = min(mean, tolerance*e.usual)
	}
	weight := min(1, r.Length.Seconds()/memory.Seconds())
	if e.calls < firstCalls {
		e.calls += r.Calls()
		weight = float64(r.Calls()) / float64(e.calls)
	}
	e.usual += time.Duration(weight * float64(mean-e.usual))
}
