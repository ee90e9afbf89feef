package controllers

import (
	"container/list"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/fusebox-operator/fusebox/internal/controlplane/status"
)

// callInterval is how often a line that is not empty is looked at.
const callInterval = 100 * time.Millisecond

// writeLine holds the policies whose status writes the budget has refused, and wakes them in order as it refills.
// Were each to retry by itself, a wide outage would cost thousands of passes a second, and leave some behind by chance.
// A policy has at most one place.
type writeLine struct {
	budget *status.Budget
	wake   func(types.NamespacedName)

	mu              sync.Mutex
	urgent, routine list.List
	places          map[types.NamespacedName]place
	calling         bool
}

// place is in one of the lists. The zero value is a policy that has been called, and has yet to come.
type place struct {
	in *list.List
	at *list.Element
}

func newWriteLine(wake func(types.NamespacedName)) *writeLine {
	return &writeLine{budget: status.NewBudget(), wake: wake, places: map[types.NamespacedName]place{}}
}

// admit reports whether a policy may write now. If not, it is woken when its turn comes.
func (l *writeLine) admit(policy types.NamespacedName, urgent bool) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	line := &l.routine
	if urgent {
		line = &l.urgent
	}
	held, known := l.places[policy]
	if held.in == line {
		return false
	}
	called := known && held.in == nil
	l.remove(policy)
	if (called || l.urgent.Len()+line.Len() == 0) && l.budget.Spend(time.Now(), urgent) {
		return true
	}
	if called {
		l.places[policy] = place{line, line.PushFront(policy)}
	} else {
		l.places[policy] = place{line, line.PushBack(policy)}
	}
	if !l.calling {
		l.calling = true
		time.AfterFunc(callInterval, l.call)
	}
	return false
}

// waitsUrgently reports whether nothing could bring a policy's turn forward.
func (l *writeLine) waitsUrgently(policy types.NamespacedName) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.places[policy].in == &l.urgent
}

// leave is for a policy that has nothing to write after all.
func (l *writeLine) leave(policy types.NamespacedName) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.remove(policy)
}

func (l *writeLine) remove(policy types.NamespacedName) {
	if held := l.places[policy]; held.in != nil {
		held.in.Remove(held.at)
	}
	delete(l.places, policy)
}

// call wakes as many as the budget has room for. It spends nothing, since some will no longer need to write.
func (l *writeLine) call() {
	l.mu.Lock()
	defer l.mu.Unlock()
	line, urgent := &l.routine, l.urgent.Len() > 0
	if urgent {
		line = &l.urgent
	}
	for range min(line.Len(), l.budget.Spare(time.Now(), urgent)) {
		policy := line.Remove(line.Front()).(types.NamespacedName)
		l.places[policy] = place{}
		l.wake(policy)
	}
	if l.calling = l.urgent.Len()+l.routine.Len() > 0; l.calling {
		time.AfterFunc(callInterval, l.call)
	}
}
