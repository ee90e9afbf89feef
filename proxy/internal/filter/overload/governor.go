package overload

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/filter"
	"github.com/fusebox-operator/fusebox/proxy/internal/uptime"
)

const (
	// reviewEvery is how often, at most, a call stops to see whether a round is over.
	reviewEvery = 100 * time.Millisecond
	// A round ends once it has roundCalls and has seen calls through, or after longRound with however few.
	roundCalls, roundLatencies, longRound = 50, 4, time.Second
	// A waiting call is forgotten after one or two horizons. Calls that hang for ever would
	// otherwise fill a low ceiling, and leave none to show that the server has recovered.
	horizonSpans, leastHorizon, mostHorizon = 10, 2 * time.Second, time.Minute
)

// governor measures the server in rounds, and moves the two ceilings by what they show.
// Calls touch only its atomics. It has no goroutine: a passing call does each review.
type governor struct {
	latency ceiling
	node    estimate
	hot     atomic.Bool

	cohorts    atomic.Pointer[cohorts]
	sampler    filter.Sampler
	nextReview atomic.Int64

	mu          sync.Mutex
	maxLatency  time.Duration
	watchesNode bool
	// waitingBefore is the backlog that the current round began with.
	waitingBefore     int64
	reviewed, rotated time.Duration
}

// cohorts counts the calls that wait for a response's head, by when they began.
type cohorts struct{ young, old *atomic.Int64 }

func (c *cohorts) waiting() int64 { return c.young.Load() + c.old.Load() }

func (g *governor) init() {
	g.latency.lift()
	g.node.lift()
	now := uptime.Now()
	g.nextReview.Store(int64(now))
	g.restart(now)
}

func (g *governor) setRules(maxLatency time.Duration, watchesNode bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if maxLatency != g.maxLatency {
		g.latency.lift()
	}
	if !watchesNode {
		g.node.lift()
	}
	g.maxLatency, g.watchesNode = maxLatency, watchesNode
}

// admit counts a call in a cohort and returns that, or else says which ceiling is full.
func (g *governor) admit(now time.Duration) (*atomic.Int64, Threshold) {
	g.review(now)
	c := g.cohorts.Load()
	for {
		young := c.young.Load()
		switch waiting := young + c.old.Load(); {
		case g.latency.refuses(waiting):
			return nil, Latency
		case g.node.refuses(waiting):
			return nil, Node
		case c.young.CompareAndSwap(young, young+1):
			return c.young, 0
		}
	}
}

// record takes how long a call waited for its answer, or until somebody gave up on it.
func (g *governor) record(now, waited time.Duration, answered bool) {
	g.review(now)
	g.sampler.Add(filter.Sample{Latency: waited, Dropped: !answered})
}

func (g *governor) review(now time.Duration) {
	if int64(now) < g.nextReview.Load() || !g.mu.TryLock() {
		return
	}
	defer g.mu.Unlock()
	g.nextReview.Store(int64(now + reviewEvery))
	// span is how long a call may fairly take.
	span := max(reviewEvery, g.maxLatency, g.node.usual)
	horizon := min(max(leastHorizon, horizonSpans*span), mostHorizon)
	idle := now - g.reviewed
	g.reviewed = now
	if idle > max(calmFor, horizon) {
		g.latency.lift()
		g.node.lift()
		g.restart(now)
		return
	}
	if now-g.rotated >= horizon {
		g.cohorts.Store(&cohorts{young: new(atomic.Int64), old: g.cohorts.Load().young})
		g.rotated = now
	}
	r := round{Round: g.sampler.Round(now), waitingBefore: g.waitingBefore}
	hasEnough := r.Calls() >= roundCalls && r.Length >= min(span, roundLatencies*r.Mean())
	if hasEnough || r.Length >= max(longRound, 2*span) {
		g.sampler.End(r.Round)
		r.waitingAfter = g.cohorts.Load().waiting()
		g.waitingBefore = r.waitingAfter
		g.judge(r)
	}
}

// restart forgets every call so far.
func (g *governor) restart(now time.Duration) {
	g.cohorts.Store(&cohorts{young: new(atomic.Int64), old: new(atomic.Int64)})
	g.sampler.Restart(now)
	g.waitingBefore, g.reviewed, g.rotated = 0, now, now
}

func (g *governor) judge(r round) {
	if g.maxLatency > 0 {
		g.latency.follow(r, g.maxLatency, r.stalled() || r.Mean() > g.maxLatency || r.headingPast(g.maxLatency))
	}
	if g.watchesNode {
		g.node.judge(r, g.hot.Load())
	}
}
