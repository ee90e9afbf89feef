package ratelimit

import (
	"testing"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// arrive returns nil if the call is refused.
func (r *gateRig) arrive() *waiter {
	if !r.decide().admit {
		return nil
	}
	w := &waiter{wakeup: make(chan struct{}, 1)}
	r.hold()
	r.join(&r.params, r.now, w)
	return w
}

func (r *gateRig) pollWaiter(w *waiter) time.Duration { return r.poll(&r.params, r.now, w) }

// serve steps the clock to the turn of the first in line.
func (r *gateRig) serve(w *waiter) time.Duration {
	for wait := r.pollWaiter(w); wait > 0; wait = r.pollWaiter(w) {
		r.now += wait
	}
	return r.now
}

func (r *gateRig) fill() (line []*waiter) {
	for w := r.arrive(); w != nil; w = r.arrive() {
		line = append(line, w)
	}
	return line
}

func TestTurnsThatAreNoWholeNanosecondDoNotDrift(t *testing.T) {
	for _, count := range []int{3, 6, 7, 9999} {
		r := newGateRig(paced(tokenBucket(count, time.Second), time.Second))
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
	r := newGateRig(paced(tokenBucket(5000, time.Second), time.Second))
	waiting := len(r.fill()) - 1
	r.now += 10 * ms
	r.decide()
	equal(t, r.held, waiting-50)
}

func TestTheQueueIsBounded(t *testing.T) {
	r := newGateRig(paced(tokenBucket(1000, time.Second), spec.MaxDuration))
	equal(t, len(r.fill()), 1+spec.MaxQueued)
	equal(t, r.decide(), decision{wait: ms})
}

func TestANewShareRetimesThoseWhoWait(t *testing.T) {
	l := paced(tokenBucket(100, time.Second), time.Minute)
	r := newGateRig(l)
	r.retune(l, 0.01, false)
	r.arrive()
	w := r.arrive()
	equal(t, r.pollWaiter(w), time.Second)
	r.now += 500 * ms
	r.retune(l, 1, false)
	equal(t, len(w.wakeup), 1)
	equal(t, r.pollWaiter(w), 5*ms)
}

func TestPacingWithAWarmUpClosesTheGapsOverThePeriod(t *testing.T) {
	r := newGateRig(warming(paced(tokenBucket(100, time.Second), time.Minute), 10*time.Second, 3))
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
