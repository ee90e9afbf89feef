package ratelimit_test

import (
	"testing"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/filter/ratelimit"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// join returns nil if the call is refused.
func (r *rig) join() *ratelimit.Waiter {
	if !r.check().Admit {
		return nil
	}
	w := &ratelimit.Waiter{Wake: make(chan struct{}, 1)}
	r.Hold()
	r.Join(&r.rule, r.now, w)
	return w
}

func (r *rig) poll(w *ratelimit.Waiter) time.Duration { return r.Poll(&r.rule, r.now, w) }

// serve steps the clock to the turn of the first in line.
func (r *rig) serve(w *ratelimit.Waiter) time.Duration {
	for wait := r.poll(w); wait > 0; wait = r.poll(w) {
		r.now += wait
	}
	return r.now
}

func (r *rig) fill() (line []*ratelimit.Waiter) {
	for w := r.join(); w != nil; w = r.join() {
		line = append(line, w)
	}
	return line
}

func TestTurnsThatAreNoWholeNanosecondDoNotDrift(t *testing.T) {
	for _, count := range []int{3, 6, 7, 9999} {
		r := newRig(paced(rate(count, time.Second), time.Second))
		start, line := r.now, r.fill()
		equal(t, len(line), count+1)
		for _, w := range line {
			r.serve(w)
		}
		if late := r.now - start - time.Second; late > 0 || late < -time.Microsecond {
			t.Errorf("at %d a second the last turn is off by %v", count, late)
		}
	}
}

func TestALateTimerDoesNotLowerTheRate(t *testing.T) {
	r := newRig(paced(rate(5000, time.Second), time.Second))
	waiting := len(r.fill()) - 1
	r.now += 10 * ms
	r.check()
	equal(t, r.Held(), waiting-50)
}

func TestTheQueueIsBounded(t *testing.T) {
	r := newRig(paced(rate(1000, time.Second), spec.MaxDuration))
	equal(t, len(r.fill()), 1+spec.MaxQueued)
	equal(t, r.check(), ratelimit.Decision{Wait: ms})
}

func TestANewShareRetimesThoseWhoWait(t *testing.T) {
	l := paced(rate(100, time.Second), time.Minute)
	r := newRig(l)
	r.retune(l, 0.01, false)
	r.join()
	w := r.join()
	equal(t, r.poll(w), time.Second)
	r.now += 500 * ms
	r.retune(l, 1, false)
	equal(t, len(w.Wake), 1)
	equal(t, r.poll(w), 5*ms)
}

func TestPacingWithAWarmUpClosesTheGapsOverThePeriod(t *testing.T) {
	r := newRig(warming(paced(rate(100, time.Second), time.Minute), 10*time.Second, 3))
	start, line := r.now, r.fill()
	last, gap, passed := r.serve(line[0]), 30*ms, make([]int, 60)
	passed[0]++
	for _, w := range line[1:] {
		turn := r.serve(w)
		if next := turn - last; next > gap+time.Microsecond || next < 10*ms-time.Microsecond {
			t.Fatalf("a gap of %v follows one of %v", next, gap)
		}
		last, gap = turn, turn-last
		passed[(turn-start)/time.Second]++
	}
	near(t, passed[:12], sentinelsRamp, 3)
}
