package controllers

import (
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/fusebox-operator/fusebox/internal/controlplane/status"
)

// writers stands for the reconciler, with policies that are named by number.
type writers struct {
	line *writeLine

	mu      sync.Mutex
	urgent  map[types.NamespacedName]bool
	written []int
	passes  int
}

func numbered(i int) types.NamespacedName { return types.NamespacedName{Name: strconv.Itoa(i)} }

// withEmptyBudget returns writers whose budget has just been spent, and whose passes come a delay after their calls.
func withEmptyBudget(t *testing.T, delay time.Duration) *writers {
	w := &writers{urgent: map[types.NamespacedName]bool{}}
	w.line = newWriteLine(func(policy types.NamespacedName) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.passes++
		time.AfterFunc(delay+time.Duration(w.passes), func() { w.pass(policy) })
	})
	for i := range status.WriteBurst {
		if !w.line.admit(numbered(-1), true) {
			t.Fatalf("write %d of the burst was refused", i)
		}
	}
	return w
}

func (w *writers) want(i int, urgent bool) {
	w.mu.Lock()
	w.urgent[numbered(i)] = urgent
	w.mu.Unlock()
	w.pass(numbered(i))
}

func (w *writers) pass(policy types.NamespacedName) {
	w.mu.Lock()
	urgent := w.urgent[policy]
	w.mu.Unlock()
	if w.line.admit(policy, urgent) {
		i, _ := strconv.Atoi(policy.Name)
		w.mu.Lock()
		defer w.mu.Unlock()
		w.written = append(w.written, i)
	}
}

func (w *writers) after(d time.Duration) (written []int, passes int) {
	time.Sleep(d)
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.written), w.passes
}

func TestLineIsServedInOrderAtTheFullRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := withEmptyBudget(t, 0)
		for i := range 1000 {
			w.want(i, true)
		}
		if written, _ := w.after(20*time.Second + callInterval/2); len(written) < 499 || len(written) > 500 {
			t.Errorf("%d writes in 20 s, want 500", len(written))
		}
		if written, passes := w.after(21 * time.Second); len(written) != 1000 || !slices.IsSorted(written) || passes != 1000 {
			t.Errorf("%d passes wrote %v, want each policy once and in order", passes, written)
		}
		if len(w.line.places) > 0 || w.line.calling {
			t.Errorf("the empty line keeps %d places, or its timer", len(w.line.places))
		}
	})
}

func TestSlowPassesLoseNoWrites(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := withEmptyBudget(t, time.Second)
		for i := range 1000 {
			w.want(i, true)
		}
		if written, _ := w.after(43 * time.Second); len(written) != 1000 {
			t.Errorf("%d writes in 43 s, want 1000", len(written))
		}
	})
}

func TestUrgentWritesGoFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := withEmptyBudget(t, 0)
		for i := range 4 {
			w.want(i, false)
		}
		w.want(4, true)
		w.want(2, true)
		w.want(0, false) // It keeps its place.
		w.line.leave(numbered(1))
		if !w.line.waitsUrgently(numbered(2)) || w.line.waitsUrgently(numbered(0)) {
			t.Error("only a policy with an urgent write waits urgently")
		}
		if written, _ := w.after(time.Minute); !slices.Equal(written, []int{4, 2, 0, 3}) {
			t.Errorf("the order was %v", written)
		}
	})
}

func TestUrgentWriteDoesNotWaitForRoutineOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := withEmptyBudget(t, 0)
		for i := range 500 {
			w.want(i, false)
		}
		w.after(10 * time.Second)
		if !w.line.admit(numbered(500), true) {
			t.Error("an urgent write was refused")
		}
		w.after(time.Minute)
	})
}
