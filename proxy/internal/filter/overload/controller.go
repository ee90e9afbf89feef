package overload

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/filter"
	"github.com/fusebox-operator/fusebox/proxy/internal/uptime"
)

const (
	// evaluateEvery is how often, at most, a call stops to see whether a round is over.
	evaluateEvery = 100 * time.Millisecond
	// A round ends once it has roundCalls and has lasted roundLatencies times their mean latency,
	// or after maxRoundLength with however few calls.
	roundCalls, roundLatencies, maxRoundLength = 50, 4, time.Second
	// A waiting call is forgotten after one or two horizons. Calls that hang for ever would
	// otherwise fill a low ceiling, and leave none to show that the server has recovered.
	horizonSpans, minHorizon, maxHorizon = 10, 2 * time.Second, time.Minute
)

// controller measures the server in rounds, and moves the two ceilings by what they show.
// Calls touch only its atomics. It has no goroutine: each evaluation is done by a passing call.
type controller struct {
	latency  ceiling
	node     nodeCeiling
	nodeBusy atomic.Bool

	waitCounts     atomic.Pointer[waitCounts]
	sampler        filter.Sampler
	nextEvaluation atomic.Int64

	mu          sync.Mutex
	maxLatency  time.Duration
	watchesNode bool
	// waitingBefore is the backlog that the current round began with.
	waitingBefore          int64
	evaluatedAt, rotatedAt time.Duration
}

// waitCounts counts the calls that wait for a response's head, by whether they began in this horizon or the one before.
type waitCounts struct{ current, previous *atomic.Int64 }

func (w *waitCounts) total() int64 { return w.current.Load() + w.previous.Load() }

func (c *controller) init() {
	c.latency.lift()
	c.node.lift()
	now := uptime.Now()
	c.nextEvaluation.Store(int64(now))
	c.restart(now)
}

func (c *controller) setRules(maxLatency time.Duration, watchesNode bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if maxLatency != c.maxLatency {
		c.latency.lift()
	}
	if !watchesNode {
		c.node.lift()
	}
	c.maxLatency, c.watchesNode = maxLatency, watchesNode
}

// admit counts a waiting call, and returns the counter that it must later decrement. If a ceiling is full it returns nil, and which.
func (c *controller) admit(now time.Duration) (*atomic.Int64, Threshold) {
	c.evaluate(now)
	counts := c.waitCounts.Load()
	for {
		current := counts.current.Load()
		switch waiting := current + counts.previous.Load(); {
		case c.latency.refuses(waiting):
			return nil, Latency
		case c.node.refuses(waiting):
			return nil, Node
		case counts.current.CompareAndSwap(current, current+1):
			return counts.current, 0
		}
	}
}

// record takes how long a call waited for its answer, or until somebody gave up on it.
func (c *controller) record(now, waited time.Duration, answered bool) {
	c.evaluate(now)
	c.sampler.Add(filter.Sample{Latency: waited, Dropped: !answered})
}

// evaluate ends the round if it is due, and adjusts the ceilings. It never waits for the lock.
func (c *controller) evaluate(now time.Duration) {
	if int64(now) < c.nextEvaluation.Load() || !c.mu.TryLock() {
		return
	}
	defer c.mu.Unlock()
	c.nextEvaluation.Store(int64(now + evaluateEvery))
	// span is how long a call may fairly take.
	span := max(evaluateEvery, c.maxLatency, c.node.baseline)
	horizon := min(max(minHorizon, horizonSpans*span), maxHorizon)
	idle := now - c.evaluatedAt
	c.evaluatedAt = now
	if idle > max(liftAfter, horizon) {
		c.latency.lift()
		c.node.lift()
		c.restart(now)
		return
	}
	if now-c.rotatedAt >= horizon {
		c.waitCounts.Store(&waitCounts{current: new(atomic.Int64), previous: c.waitCounts.Load().current})
		c.rotatedAt = now
	}
	r := round{Round: c.sampler.Round(now), waitingBefore: c.waitingBefore}
	hasEnough := r.Calls() >= roundCalls && r.Length >= min(span, roundLatencies*r.Mean())
	if hasEnough || r.Length >= max(maxRoundLength, 2*span) {
		c.sampler.End(r.Round)
		r.waitingAfter = c.waitCounts.Load().total()
		c.waitingBefore = r.waitingAfter
		c.adjustCeilings(r)
	}
}

// restart forgets every call so far.
func (c *controller) restart(now time.Duration) {
	c.waitCounts.Store(&waitCounts{current: new(atomic.Int64), previous: new(atomic.Int64)})
	c.sampler.Restart(now)
	c.waitingBefore, c.evaluatedAt, c.rotatedAt = 0, now, now
}

func (c *controller) adjustCeilings(r round) {
	if c.maxLatency > 0 {
		overloaded := r.stalled() || r.Mean() > c.maxLatency || r.backlogExceeds(c.maxLatency)
		c.latency.adjust(r, c.maxLatency, overloaded)
	}
	if c.watchesNode {
		c.node.update(r, c.nodeBusy.Load())
	}
}
