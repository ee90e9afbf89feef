package globallimit

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/fusebox-operator/fusebox/internal/controlplane/reports"
)

// batchInterval gathers the reports of many pods into one decision.
const batchInterval = 50 * time.Millisecond

// Coordinator holds every namespace's shared limits and circuits. It is safe for concurrent use.
type Pool struct {
	mu       sync.Mutex
	pods     map[types.UID]*pod
	limits   map[limitKey]*limit
	circuits map[circuitKey]*circuit
	// firstJoin is when this leader began to hear from sidecars.
	firstJoin time.Time
	// graceUntil says until when a pod that has not reconnected may only be queueing to do so.
	graceUntil func() time.Time
	// due says when each rule must next be evaluated. A rule with nothing pending is not in it.
	due       map[rule]time.Time
	scheduled chan struct{}
	// toWake holds the sessions to wake once the lock is released, so that a wake function may take locks of its own.
	toWake map[*Member]struct{}
}

// rule is a limit or a circuit.
type rule interface {
	// evaluate queues the updates that are due. It returns when it must be called again even if nothing changes, or the zero time.
	evaluate(now time.Time) time.Time
}

// New returns an empty Coordinator, which issues leases and trips while Run runs.
func New(graceUntil func() time.Time) *Pool {
	return &Pool{
		graceUntil: graceUntil,
		pods:       map[types.UID]*pod{}, limits: map[limitKey]*limit{}, circuits: map[circuitKey]*circuit{},
		due: map[rule]time.Time{}, scheduled: make(chan struct{}, 1), toWake: map[*Member]struct{}{},
	}
}

// Join starts a pod's session, and ends its previous one. wake is called when Update has something new, and must not block.
func (p *Pool) Join(identity reports.Pod, wake func()) *Member {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	if p.firstJoin.IsZero() {
		p.firstJoin = now
	}
	if before := p.pods[identity.UID]; before != nil {
		p.disconnect(before, now)
	}
	if p.pods[identity.UID] == nil {
		p.pods[identity.UID] = newPod(identity)
	}
	session := &Member{coordinator: p, pod: p.pods[identity.UID], wake: wake, joined: now}
	session.pod.session = session
	return session
}

// Forget frees the shares of a pod that has ended, whether or not its stream has.
func (p *Pool) Forget(uid types.UID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if pod := p.pods[uid]; pod != nil {
		p.forget(pod)
	}
}

func (p *Pool) forget(pod *pod) {
	p.disconnect(pod, time.Now())
	for _, c := range pod.allocations {
		p.dropAllocation(c)
	}
}

// disconnect ends a pod's session. Its windows are dropped at once, since nothing would age them.
// Its shares stay reserved, because it may still be using them.
func (p *Pool) disconnect(pod *pod, now time.Time) {
	pod.session = nil
	for _, w := range pod.windows {
		p.dropWindow(w)
	}
	for _, c := range pod.allocations {
		if !c.disconnected() {
			c.disconnectedAt = now
			p.schedule(c.limit)
		}
	}
	p.release(pod)
}

func (p *Pool) release(pod *pod) {
	if pod.session == nil && len(pod.allocations) == 0 {
		delete(p.pods, pod.UID)
	}
}

func (p *Pool) schedule(r rule) {
	p.due[r] = time.Time{}
	select {
	case p.scheduled <- struct{}{}:
	default:
	}
}

// Run evaluates the rules that are due until ctx ends. With nothing due it sleeps.
func (p *Pool) Run(ctx context.Context) {
	var timer <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-p.scheduled:
		case <-timer:
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(batchInterval):
		}
		for _, r := range p.dueNow() {
			for session := range p.evaluate(r) {
				session.wake()
			}
		}
		timer = p.nextTimer()
	}
}

func (p *Pool) dueNow() (rules []rule) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	for r, at := range p.due {
		if !at.After(now) {
			rules = append(rules, r)
		}
	}
	return rules
}

// evaluate holds the lock for one rule only, so that reports can be taken between one rule and the next.
func (p *Pool) evaluate(r rule) (toWake map[*Member]struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if next := r.evaluate(time.Now()); next.IsZero() {
		delete(p.due, r)
	} else {
		p.due[r] = next
	}
	if len(p.toWake) > 0 {
		toWake, p.toWake = p.toWake, map[*Member]struct{}{}
	}
	return toWake
}

func (p *Pool) nextTimer() <-chan time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	var next time.Time
	for _, at := range p.due {
		next = earliest(next, at) // A rule that is due at once has the zero time, and has already woken Run.
	}
	if next.IsZero() {
		return nil
	}
	return time.After(time.Until(next))
}

// earliest returns the earlier of two times, of which the zero time means never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
