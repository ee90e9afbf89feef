package globallimit

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/fusebox-operator/fusebox/internal/controlplane/reports"
)

// settleInterval gathers the reports of many pods into one decision.
const settleInterval = 50 * time.Millisecond

// Pool holds what the sidecars of each namespace share. It is safe for concurrent use.
type Pool struct {
	mu       sync.Mutex
	pods     map[types.UID]*pod
	limits   map[limitKey]*limit
	circuits map[circuitKey]*circuit
	// firstJoin is when this leader began to hear from sidecars.
	firstJoin time.Time
	// expectedUntil says how long pods that have not returned may merely be queueing to connect.
	expectedUntil func() time.Time
	// due says when each rule next needs a decision. One that is at rest is not in it.
	due    map[rule]time.Time
	marked chan struct{}
	// toWake is woken once the lock is released, so that a wake may take its own.
	toWake map[*Member]struct{}
}

// rule is a limit or a circuit.
type rule interface {
	// settle gives the orders that are due, and returns when it must next be called though nothing changes, or the zero time.
	settle(now time.Time) time.Time
}

// New returns an empty pool, which gives orders while Run runs.
func New(expectedUntil func() time.Time) *Pool {
	return &Pool{
		expectedUntil: expectedUntil,
		pods:          map[types.UID]*pod{}, limits: map[limitKey]*limit{}, circuits: map[circuitKey]*circuit{},
		due: map[rule]time.Time{}, marked: make(chan struct{}, 1), toWake: map[*Member]struct{}{},
	}
}

// Join starts a pod's stream, and ends the one before. wake says that there are Orders, and must not block.
func (p *Pool) Join(identity reports.Pod, wake func()) *Member {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	if p.firstJoin.IsZero() {
		p.firstJoin = now
	}
	if before := p.pods[identity.UID]; before != nil {
		p.silence(before, now)
	}
	if p.pods[identity.UID] == nil {
		p.pods[identity.UID] = newPod(identity)
	}
	m := &Member{pool: p, pod: p.pods[identity.UID], wake: wake, joined: now}
	m.pod.member = m
	return m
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
	p.silence(pod, time.Now())
	for _, c := range pod.claims {
		p.dropClaim(c)
	}
}

// silence ends a pod's stream. Its windows go at once, since nothing would age them; its shares it may still be using.
func (p *Pool) silence(pod *pod, now time.Time) {
	pod.member = nil
	for _, w := range pod.witnesses {
		p.dropWitness(w)
	}
	for _, c := range pod.claims {
		if !c.silent() {
			c.silentSince = now
			p.mark(c.limit)
		}
	}
	p.release(pod)
}

func (p *Pool) release(pod *pod) {
	if pod.member == nil && len(pod.claims) == 0 {
		delete(p.pods, pod.UID)
	}
}

func (p *Pool) mark(r rule) {
	p.due[r] = time.Time{}
	select {
	case p.marked <- struct{}{}:
	default:
	}
}

// Run decides until ctx ends. With nothing due it sleeps.
func (p *Pool) Run(ctx context.Context) {
	var alarm <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-p.marked:
		case <-alarm:
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(settleInterval):
		}
		for _, r := range p.dueNow() {
			for m := range p.settle(r) {
				m.wake()
			}
		}
		alarm = p.nextAlarm()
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

// settle holds the lock for one rule, so that reports are taken between one and the next.
func (p *Pool) settle(r rule) (toWake map[*Member]struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if next := r.settle(time.Now()); next.IsZero() {
		delete(p.due, r)
	} else {
		p.due[r] = next
	}
	if len(p.toWake) > 0 {
		toWake, p.toWake = p.toWake, map[*Member]struct{}{}
	}
	return toWake
}

func (p *Pool) nextAlarm() <-chan time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	var next time.Time
	for _, at := range p.due {
		next = sooner(next, at) // A rule that is marked has signalled too.
	}
	if next.IsZero() {
		return nil
	}
	return time.After(time.Until(next))
}

// sooner takes the zero time for never.
func sooner(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
