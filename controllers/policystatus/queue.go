package policystatus

import (
	"container/list"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/fusebox-operator/fusebox/internal/controlplane/status"
)

// dispatchInterval is how often a queue that is not empty checks the budget.
const dispatchInterval = 100 * time.Millisecond

// writeQueue rate-limits status writes. It holds each policy that the budget has refused, at most once, and wakes them
// in order as the budget refills, urgent ones first. If each retried by itself, a wide outage would cost thousands
// of reconciles a second, and starve some policies by chance.
type writeQueue struct {
	budget *status.Budget
	wake   func(types.NamespacedName)

	mu              sync.Mutex
	urgent, routine list.List
	positions       map[types.NamespacedName]position
	// scheduled is set while a timer is due to call dispatch.
	scheduled bool
}

// position is where a policy waits. The zero value is a policy that has been woken, and has not been reconciled yet.
type position struct {
	list    *list.List
	element *list.Element
}

func newWriteQueue(wake func(types.NamespacedName)) *writeQueue {
	return &writeQueue{budget: status.NewBudget(), wake: wake, positions: map[types.NamespacedName]position{}}
}

// allow reports whether a policy may write now. If not, the policy is queued, and woken when it reaches the front.
func (q *writeQueue) allow(policy types.NamespacedName, urgent bool) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	waiting := q.listFor(urgent)
	current, known := q.positions[policy]
	if current.list == waiting {
		return false
	}
	woken := known && current.list == nil
	q.removeLocked(policy)
	noneAhead := woken || q.urgent.Len()+waiting.Len() == 0
	if noneAhead && q.budget.Spend(time.Now(), urgent) {
		return true
	}
	if woken {
		q.positions[policy] = position{waiting, waiting.PushFront(policy)}
	} else {
		q.positions[policy] = position{waiting, waiting.PushBack(policy)}
	}
	if !q.scheduled {
		q.scheduled = true
		time.AfterFunc(dispatchInterval, q.dispatch)
	}
	return false
}

func (q *writeQueue) listFor(urgent bool) *list.List {
	if urgent {
		return &q.urgent
	}
	return &q.routine
}

func (q *writeQueue) queuedAsUrgent(policy types.NamespacedName) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.positions[policy].list == &q.urgent
}

// remove is for a policy that no longer has anything to write.
func (q *writeQueue) remove(policy types.NamespacedName) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.removeLocked(policy)
}

func (q *writeQueue) removeLocked(policy types.NamespacedName) {
	if current := q.positions[policy]; current.list != nil {
		current.list.Remove(current.element)
	}
	delete(q.positions, policy)
}

// dispatch wakes as many policies as the budget has room for. It spends nothing, since some will no longer need to write.
func (q *writeQueue) dispatch() {
	q.mu.Lock()
	defer q.mu.Unlock()
	urgent := q.urgent.Len() > 0
	waiting := q.listFor(urgent)
	for range min(waiting.Len(), q.budget.Spare(time.Now(), urgent)) {
		policy := waiting.Remove(waiting.Front()).(types.NamespacedName)
		q.positions[policy] = position{}
		q.wake(policy)
	}
	q.scheduled = q.urgent.Len()+q.routine.Len() > 0
	if q.scheduled {
		time.AfterFunc(dispatchInterval, q.dispatch)
	}
}
