package ratelimit_test

import (
	"slices"
	"testing"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/filter/ratelimit"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

const ms = time.Millisecond

// rig is a gate with a clock that the test steps.
type rig struct {
	ratelimit.Gate
	rule ratelimit.Rule
	now  time.Duration
}

func newRig(l spec.RateLimit) *rig {
	r := &rig{rule: ratelimit.NewRule(&l, 1), now: 12345 * ms}
	r.Gate = ratelimit.NewGate(&r.rule, r.now)
	return r
}

func rate(count int, per time.Duration) spec.RateLimit {
	return spec.RateLimit{Count: count, Burst: count, Per: spec.Duration(per)}
}

func warming(l spec.RateLimit, period time.Duration, coldFactor int) spec.RateLimit {
	l.WarmUp = &spec.WarmUp{Period: spec.Duration(period), ColdFactor: coldFactor}
	return l
}

func paced(l spec.RateLimit, maxWait time.Duration) spec.RateLimit {
	l.MaxWait, l.Burst = spec.Duration(maxWait), 1
	return l
}

func (r *rig) check() ratelimit.Decision { return r.Check(&r.rule, r.now, ratelimit.Never) }

// burst makes calls at one moment, and returns how many pass.
func (r *rig) burst(calls int) (passed int) {
	for range calls {
		if r.check().Admit {
			r.Take(&r.rule)
			passed++
		}
	}
	return passed
}

// push offers evenly spread calls, and returns how many pass in each second.
func (r *rig) push(perSecond, seconds int) []int {
	passed, start := make([]int, seconds), r.now
	for i := range perSecond * seconds {
		r.now = start + time.Duration(i)*time.Second/time.Duration(perSecond)
		passed[i/perSecond] += r.burst(1)
	}
	r.now = start + time.Duration(seconds)*time.Second
	return passed
}

func (r *rig) retune(l spec.RateLimit, share float64, topUp bool) {
	rule := ratelimit.NewRule(&l, share)
	r.SetRule(&r.rule, &rule, r.now, topUp)
	r.rule = rule
}

func equal[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func near(t *testing.T, got, want []int, tolerance int) {
	t.Helper()
	if !slices.EqualFunc(got, want, func(a, b int) bool { return max(a-b, b-a) <= tolerance }) {
		t.Fatalf("got %v, want within %d of %v", got, tolerance, want)
	}
}

func TestTwentyASecondLetsTwentyThroughHoweverHardItIsPushed(t *testing.T) {
	for _, offered := range []int{40, 100, 1000, 100_000} {
		r := newRig(rate(20, time.Second))
		equal(t, r.burst(100), 20)
		equal(t, r.check(), ratelimit.Decision{Wait: 50 * ms})
		r.now += 50 * ms
		near(t, r.push(offered, 5), []int{20, 20, 20, 20, 20}, 0)
	}
}

func TestBurstIsAllThatIdlenessSaves(t *testing.T) {
	for _, burst := range []int{1, 5, 500} {
		l := rate(20, time.Second)
		l.Burst = burst
		r := newRig(l)
		r.now += 24 * time.Hour
		equal(t, r.burst(1000), burst)
	}
}

func TestZeroRefusesAll(t *testing.T) {
	zero := rate(0, time.Second)
	roomy := zero
	roomy.Burst = 10
	for _, l := range []spec.RateLimit{zero, roomy, paced(zero, time.Hour), warming(zero, time.Second, 3), {Concurrent: true}} {
		r := newRig(l)
		for range 2 {
			equal(t, r.check(), ratelimit.Decision{Wait: ratelimit.Never})
			r.now += time.Hour
		}
	}
}

func TestTheExtremesOfRateAndBurst(t *testing.T) {
	slow := rate(1, spec.MaxDuration)
	slow.Burst = spec.MaxCalls
	r := newRig(slow)
	equal(t, r.burst(spec.MaxCalls+1), spec.MaxCalls)
	equal(t, r.check().Wait.Round(time.Microsecond), spec.MaxDuration)
	equal(t, r.RestsAt(&r.rule), r.now+ratelimit.Never)

	r = newRig(rate(spec.MaxCalls, spec.MinDuration))
	equal(t, r.burst(spec.MaxCalls+1), spec.MaxCalls)
	r.now += time.Microsecond
	equal(t, r.burst(2000), 1000)
}

func TestAClockReadBeforeAnothersEarnsNothing(t *testing.T) {
	r := newRig(rate(1, time.Second))
	equal(t, r.burst(1), 1)
	for range 3 {
		r.now -= time.Second
		equal(t, r.burst(1), 0)
		r.now += time.Second
		equal(t, r.burst(1), 0)
	}
}

func TestARefundNeverLetsMoreThanTheBurstThrough(t *testing.T) {
	r := newRig(rate(1, time.Second))
	takenAt := r.now
	r.burst(1)
	r.now += 300 * ms
	r.Refund(&r.rule, takenAt, r.now)
	takenAt = r.now
	equal(t, r.burst(5), 1)

	r.now += time.Second
	equal(t, r.burst(5), 1)
	r.Refund(&r.rule, takenAt, r.now)
	equal(t, r.burst(5), 0)
}

func TestAnEditKeepsWhatWasSpent(t *testing.T) {
	r := newRig(rate(10, time.Hour))
	r.burst(10)
	r.retune(rate(15, time.Hour), 1, true)
	equal(t, r.burst(2), 2)
	r.retune(rate(2, time.Hour), 1, true)
	equal(t, r.burst(9), 2)
}

func TestSharesMintNoTokensAndTinyOnesAddUp(t *testing.T) {
	l := rate(10, time.Minute)
	r := newRig(l)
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
	w := ratelimit.NewWindow(time.Second, 0)
	for now := time.Duration(0); now < 3*time.Second; now += 10 * ms {
		w.Add(now)
	}
	for _, c := range []struct {
		now  time.Duration
		want float64
	}{{3000 * ms, 100}, {3250 * ms, 75}, {3900 * ms, 10}, {4000 * ms, 0}, {time.Hour, 0}} {
		equal(t, w.Count(c.now), c.want)
	}
}

func TestWindowSaysWhenItWillHaveRoom(t *testing.T) {
	w := ratelimit.NewWindow(time.Second, 0)
	for _, now := range []time.Duration{0, 500 * ms, 500 * ms} {
		w.Add(now)
	}
	equal(t, w.Check(600*ms, 4), ratelimit.Decision{Admit: true})
	equal(t, w.Check(600*ms, 3), ratelimit.Decision{Wait: 500 * ms})
	equal(t, w.Check(600*ms, 2), ratelimit.Decision{Wait: time.Second})
	equal(t, w.Check(600*ms, 0), ratelimit.Decision{Wait: ratelimit.Never})
	equal(t, w.Check(1600*ms, 2), ratelimit.Decision{Admit: true})
}

func TestPeakIsForgottenAfterItsSpan(t *testing.T) {
	p := ratelimit.NewPeak(time.Second, 0)
	equal(t, p.Note(400*ms, 7), 7)
	equal(t, p.Note(900*ms, 2), 7)
	equal(t, p.Note(1000*ms, 1), 2)
	equal(t, p.Note(time.Hour, 0), 0)
}
