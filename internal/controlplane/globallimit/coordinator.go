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
type Coordinator struct {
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
	toWake map[*Session]struct{}
}

// rule is a limit or a circuit.
type rule interface {
	// evaluate queues the updates that are due. It returns when it must be called again even if nothing changes, or the zero time.
	evaluate(now time.Time) time.Time
}

// New returns an empty Coordinator, which issues leases and trips while Run runs.
func New(graceUntil func() time.Time) *Coordinator {
	return &Coordinator{
		graceUntil: graceUntil,
		pods:       map[types.UID]*pod{}, limits: map[limitKey]*limit{}, circuits: map[circuitKey]*circuit{},
		due: map[rule]time.Time{}, scheduled: make(chan struct{}, 1), toWake: map[*Session]struct{}{},
	}
}

// Join starts a pod's session, and ends its previous one. wake is called when Update has something new, and must not block.
func (co *Coordinator) Join(identity reports.Pod, wake func()) *Session {
	co.mu.Lock()
	defer co.mu.Unlock()
	now := time.Now()
	if co.firstJoin.IsZero() {
		co.firstJoin = now
	}
	if before := co.pods[identity.UID]; before != nil {
		co.disconnect(before, now)
	}
	if co.pods[identity.UID] == nil {
		co.pods[identity.UID] = newPod(identity)
	}
	session := &Session{coordinator: co, pod: co.pods[identity.UID], wake: wake, joined: now}
	session.pod.session = session
	return session
}

// Forget frees the shares of a pod that has ended, whether or not its stream has.
func (co *Coordinator) Forget(uid types.UID) {
	co.mu.Lock()
	defer co.mu.Unlock()
	if pod := co.pods[uid]; pod != nil {
		co.forget(pod)
	}
}

func (co *Coordinator) forget(pod *pod) {
	co.disconnect(pod, time.Now())
	for _, a := range pod.allocations {
		co.dropAllocation(a)
	}
}

// disconnect ends a pod's session. Its windows are dropped at once, since nothing would age them.
// Its shares stay reserved, because it may still be using them.
func (co *Coordinator) disconnect(pod *pod, now time.Time) {
	pod.session = nil
	for _, w := range pod.windows {
		co.dropWindow(w)
	}
	for _, a := range pod.allocations {
		if !a.disconnected() {
			a.disconnectedAt = now
			co.schedule(a.limit)
		}
	}
	co.release(pod)
}

func (co *Coordinator) release(pod *pod) {
	if pod.session == nil && len(pod.allocations) == 0 {
		delete(co.pods, pod.UID)
	}
}

func (co *Coordinator) schedule(r rule) {
	co.due[r] = time.Time{}
	select {
	case co.scheduled <- struct{}{}:
	default:
	}
}

// Run evaluates the rules that are due until ctx ends. With nothing due it sleeps.
func (co *Coordinator) Run(ctx context.Context) {
	var timer <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-co.scheduled:
		case <-timer:
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(batchInterval):
		}
		for _, r := range co.dueNow() {
			for session := range co.evaluate(r) {
				session.wake()
			}
		}
		timer = co.nextTimer()
	}
}

func (co *Coordinator) dueNow() (rules []rule) {
	co.mu.Lock()
	defer co.mu.Unlock()
	now := time.Now()
	for r, at := range co.due {
		if !at.After(now) {
			rules = append(rules, r)
		}
	}
	return rules
}

// evaluate holds the lock for one rule only, so that reports can be taken between one rule and the next.
func (co *Coordinator) evaluate(r rule) (toWake map[*Session]struct{}) {
	co.mu.Lock()
	defer co.mu.Unlock()
	if next := r.evaluate(time.Now()); next.IsZero() {
		delete(co.due, r)
	} else {
		co.due[r] = next
	}
	if len(co.toWake) > 0 {
		toWake, co.toWake = co.toWake, map[*Session]struct{}{}
	}
	return toWake
}

func (co *Coordinator) nextTimer() <-chan time.Time {
	co.mu.Lock()
	defer co.mu.Unlock()
	var next time.Time
	for _, at := range co.due {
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
