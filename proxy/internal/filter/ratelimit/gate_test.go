package ratelimit

import (
	"slices"
	"testing"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// gateRig is a gate with a clock that the test steps.
type gateRig struct {
	gate
	params params
	now    time.Duration
}

func newGateRig(l spec.RateLimit) *gateRig {
	r := &gateRig{params: newParams(&l, 1), now: 12345 * ms}
	r.gate = newGate(&r.params, r.now)
	return r
}

func tokenBucket(count int, per time.Duration) spec.RateLimit { return rate("", count, per) }

func warming(l spec.RateLimit, period time.Duration, coldFactor int) spec.RateLimit {
	l.WarmUp = &spec.WarmUp{Period: spec.Duration(period), ColdFactor: coldFactor}
	return l
}

func (r *gateRig) decide() decision { return r.check(&r.params, r.now, never) }

// burst makes calls at one moment, and returns how many pass.
func (r *gateRig) burst(calls int) (passed int) {
	for range calls {
		if r.decide().admit {
			r.take(&r.params)
			passed++
		}
	}
	return passed
}

// push offers evenly spread calls, and returns how many pass in each second.
func (r *gateRig) push(perSecond, seconds int) []int {
	passed, start := make([]int, seconds), r.now
	for i := range perSecond * seconds {
		r.now = start + time.Duration(i)*time.Second/time.Duration(perSecond)
		passed[i/perSecond] += r.burst(1)
	}
	r.now = start + time.Duration(seconds)*time.Second
	return passed
}

func (r *gateRig) retune(l spec.RateLimit, share float64, topUp bool) {
	rule := newParams(&l, share)
	r.setParams(&r.params, &rule, r.now, topUp)
	r.params = rule
}

func near(t *testing.T, got, want []int, tolerance int) {
	t.Helper()
	if !slices.EqualFunc(got, want, func(a, b int) bool { return max(a-b, b-a) <= tolerance }) {
		t.Fatalf("got %v, want within %d of %v", got, tolerance, want)
	}
}

func TestTwentyASecondLetsTwentyThroughHoweverHardItIsPushed(t *testing.T) {
	for _, offered := range []int{40, 100, 1000, 100_000} {
		r := newGateRig(tokenBucket(20, time.Second))
		equal(t, r.burst(100), 20)
		equal(t, r.decide(), decision{wait: 50 * ms})
		r.now += 50 * ms
		near(t, r.push(offered, 5), []int{20, 20, 20, 20, 20}, 0)
	}
}

func TestBurstIsAllThatIdlenessSaves(t *testing.T) {
	for _, burst := range []int{1, 5, 500} {
		l := tokenBucket(20, time.Second)
		l.Burst = burst
		r := newGateRig(l)
		r.now += 24 * time.Hour
		equal(t, r.burst(1000), burst)
	}
}

func TestZeroRefusesAll(t *testing.T) {
	zero := tokenBucket(0, time.Second)
	roomy := zero
	roomy.Burst = 10
	for _, l := range []spec.RateLimit{zero, roomy, paced(zero, time.Hour), warming(zero, time.Second, 3), {Concurrent: true}} {
		r := newGateRig(l)
		for range 2 {
			equal(t, r.decide(), decision{wait: never})
			r.now += time.Hour
		}
	}
}

func TestTheExtremesOfRateAndBurst(t *testing.T) {
	slow := tokenBucket(1, spec.MaxDuration)
	slow.Burst = spec.MaxCalls
	r := newGateRig(slow)
	equal(t, r.burst(spec.MaxCalls+1), spec.MaxCalls)
	equal(t, r.decide().wait.Round(time.Microsecond), spec.MaxDuration)
	equal(t, r.idleAt(&r.params), r.now+never)

	r = newGateRig(tokenBucket(spec.MaxCalls, spec.MinDuration))
	equal(t, r.burst(spec.MaxCalls+1), spec.MaxCalls)
	r.now += time.Microsecond
	equal(t, r.burst(2000), 1000)
}

func TestAClockReadBeforeAnothersEarnsNothing(t *testing.T) {
	r := newGateRig(tokenBucket(1, time.Second))
	equal(t, r.burst(1), 1)
	for range 3 {
		r.now -= time.Second
		equal(t, r.burst(1), 0)
		r.now += time.Second
		equal(t, r.burst(1), 0)
	}
}

func TestARefundNeverLetsMoreThanTheBurstThrough(t *testing.T) {
	r := newGateRig(tokenBucket(1, time.Second))
	takenAt := r.now
	r.burst(1)
	r.now += 300 * ms
	r.refund(&r.params, takenAt, r.now)
	takenAt = r.now
	equal(t, r.burst(5), 1)

	r.now += time.Second
	equal(t, r.burst(5), 1)
	r.refund(&r.params, takenAt, r.now)
	equal(t, r.burst(5), 0)
}

func TestAnEditKeepsWhatWasSpent(t *testing.T) {
	r := newGateRig(tokenBucket(10, time.Hour))
	r.burst(10)
	r.retune(tokenBucket(15, time.Hour), 1, true)
	equal(t, r.burst(2), 2)
	r.retune(tokenBucket(2, time.Hour), 1, true)
	equal(t, r.burst(9), 2)
}

func TestSharesMintNoTokensAndTinyOnesAddUp(t *testing.T) {
	l := tokenBucket(10, time.Minute)
	r := newGateRig(l)
	r.burst(10)
	for range 100 {
		r.retune(l, 0, false)
		r.retune(l, 1, false)
	}
	equal(t, r.burst(1), 0)
	passed := 0
	for range 61 * 6 { // A hundredth of the limit, on average, for 61 minutes.
		r.retune(l, 0.02, false)
		r.now += 5 * time.Second
		r.retune(l, 0, false)
		r.now += 5 * time.Second
		passed += r.burst(1)
	}
	equal(t, passed, 6)
}

func TestWindowSlides(t *testing.T) {
	w := newSlidingWindow(time.Second, 0)
	for now := time.Duration(0); now < 3*time.Second; now += 10 * ms {
		w.add(now)
	}
	for _, c := range []struct {
		now  time.Duration
		want float64
	}{{3000 * ms, 100}, {3250 * ms, 75}, {3900 * ms, 10}, {4000 * ms, 0}, {time.Hour, 0}} {
		equal(t, w.count(c.now), c.want)
	}
}

func TestWindowSaysWhenItWillHaveRoom(t *testing.T) {
	w := newSlidingWindow(time.Second, 0)
	for _, now := range []time.Duration{0, 500 * ms, 500 * ms} {
		w.add(now)
	}
	equal(t, w.check(600*ms, 4), decision{admit: true})
	equal(t, w.check(600*ms, 3), decision{wait: 500 * ms})
	equal(t, w.check(600*ms, 2), decision{wait: time.Second})
	equal(t, w.check(600*ms, 0), decision{wait: never})
	equal(t, w.check(1600*ms, 2), decision{admit: true})
}

func TestPeakIsForgottenAfterItsSpan(t *testing.T) {
	p := newRecentPeak(time.Second, 0)
	equal(t, p.observe(400*ms, 7), 7)
	equal(t, p.observe(900*ms, 2), 7)
	equal(t, p.observe(1000*ms, 1), 2)
	equal(t, p.observe(time.Hour, 0), 0)
}
