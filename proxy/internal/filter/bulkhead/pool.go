package bulkhead

import (
	"container/list"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/filter"
	"github.com/fusebox-operator/fusebox/proxy/internal/uptime"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// Pool is a set of permits. It is safe for concurrent use.
type Pool struct {
	// While nobody is queued, a fixed pool needs only these atomics and no lock.
	inFlight, queued, limit atomic.Int64
	adaptive                atomic.Bool

	latency filter.MeanLatency

	mu    sync.Mutex
	rules spec.Bulkhead
	queue list.List
	// limiter is nil unless the pool is adaptive.
	limiter *limiter
	// streaming counts the permits of streams, and of responses whose body is being relayed. The limiter does not bound them:
	// a few long ones would fill a lowered limit, and leave no call to show that it may rise.
	streaming int
}

// waiter is a place in the queue.
type waiter struct {
	// granted is closed once the waiter holds a permit.
	granted chan struct{}
	maxWait time.Duration
	// element is nil once the waiter is out of the queue.
	element *list.Element
}

// NewPool returns a pool with every permit free. The rules must be valid.
func NewPool(rules spec.Bulkhead) *Pool {
	p := new(Pool)
	p.SetRules(rules)
	return p
}

// SetRules applies a policy edit. Calls keep the permits and the places that they have.
func (p *Pool) SetRules(rules spec.Bulkhead) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rules = rules
	switch {
	case rules.Adaptive == nil:
		p.limiter = nil
	case p.limiter == nil:
		p.limiter = newLimiter(rules.Adaptive.MinConcurrent, rules.MaxConcurrent)
	default:
		p.limiter.setBounds(rules.Adaptive.MinConcurrent, rules.MaxConcurrent)
	}
	p.adaptive.Store(p.limiter != nil)
	p.updateLimit()
}

// Usage returns the calls that hold a permit, the calls that wait for one, and the limit now in force.
func (p *Pool) Usage() (inFlight, queued, limit int) {
	return int(p.inFlight.Load()), int(p.queued.Load()), int(p.limit.Load())
}

// acquire takes a permit if one is free and nobody was waiting for it.
func (p *Pool) acquire() bool { return p.queued.Load() == 0 && p.take() }

func (p *Pool) take() bool {
	for n := p.inFlight.Load(); n < p.limit.Load(); n = p.inFlight.Load() {
		if p.inFlight.CompareAndSwap(n, n+1) {
			return true
		}
	}
	return false
}

// release frees the permit before it looks at the queue, and enqueue queues before it looks for a permit,
// so one of the two always sees the other.
func (p *Pool) release() {
	p.inFlight.Add(-1)
	if p.queued.Load() > 0 {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.grant()
	}
}

// enqueue returns a place in the queue, or nil if that is full. cancelWait must follow.
func (p *Pool) enqueue() *waiter {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.grant()
	if p.queue.Len() >= p.rules.MaxQueued {
		return nil
	}
	w := &waiter{granted: make(chan struct{}), maxWait: p.rules.MaxWait.Std()}
	w.element = p.queue.PushBack(w)
	p.queued.Add(1)
	p.grant()
	return w
}

// cancelWait gives up the waiter's place, or reports that it was granted a permit instead.
func (p *Pool) cancelWait(w *waiter) (granted bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if w.element == nil {
		return true
	}
	p.dequeue(w)
	return false
}

func (p *Pool) grant() {
	for p.queue.Len() > 0 && p.take() {
		w := p.queue.Front().Value.(*waiter)
		p.dequeue(w)
		close(w.granted)
	}
}

func (p *Pool) dequeue(w *waiter) {
	p.queue.Remove(w.element)
	w.element = nil
	p.queued.Add(-1)
}

func (p *Pool) updateLimit() {
	limit := p.rules.MaxConcurrent
	if p.limiter != nil {
		limit = min(limit, p.limiter.limit+p.streaming)
	}
	p.limit.Store(int64(limit))
	p.grant()
}

// markStreaming takes a call out of those that the limiter bounds. It returns how many of those there were, this one included.
func (p *Pool) markStreaming() (waiting int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	waiting = p.waiting()
	p.streaming++
	p.updateLimit()
	return waiting
}

func (p *Pool) waiting() int { return int(p.inFlight.Load()) - p.streaming }

// finish releases the permit of a stream or a measured call. Its sample, which may be nil, may move the limit.
func (p *Pool) finish(streaming bool, sample *filter.Sample) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if streaming {
		p.streaming--
	} else if sample != nil {
		sample.Waiting = p.waiting()
	}
	if p.limiter != nil && sample != nil {
		p.limiter.observe(uptime.Now(), *sample)
	}
	// The limit may be about to fall, so the permit is not offered before it has.
	p.updateLimit()
	p.inFlight.Add(-1)
	p.grant()
}
