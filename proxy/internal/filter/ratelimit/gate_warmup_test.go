package ratelimit

import (
	"slices"
	"testing"
	"time"
)

func hundredWarming() *gateRig {
	return newGateRig(warming(tokenBucket(100, time.Second), 10*time.Second, 3))
}

// sentinelsRamp is what Sentinel admits in each second under the same rule, less the second by which its steps lag.
var sentinelsRamp = []int{33, 36, 38, 41, 44, 47, 52, 58, 68, 83, 100, 100}

func TestAHundredASecondStartsAtAThirdWarmsOverThePeriodAndCoolsWhenIdle(t *testing.T) {
	for _, offered := range []int{200, 5000} {
		r := hundredWarming()
		for range 2 {
			passed := r.push(offered, 12)
			near(t, passed[:1], []int{33}, 1)
			near(t, passed, sentinelsRamp, 3)
			near(t, r.push(offered, 60), slices.Repeat([]int{100}, 60), 1)
			r.now += 6 * time.Second
		}
	}
}

func TestAShortLullCoolsOnlyALittle(t *testing.T) {
	r := hundredWarming()
	r.push(200, 12)
	r.now += 1500 * ms
	near(t, r.push(200, 3)[1:], []int{100, 100}, 1)
}

func TestAColdLimitTakesAThirdOfItsBurstAtOnce(t *testing.T) {
	r := hundredWarming()
	equal(t, r.burst(100), 33)
	r.now += time.Second
	r.push(200, 12)
	r.push(50, 5)
	equal(t, r.burst(200), 100)
}

func TestLoadUpToTheColdRateIsNeverRefusedAndOnlyLoadNearItWarms(t *testing.T) {
	for offered, warms := range map[int]bool{1: false, 20: false, 33: true} {
		r := hundredWarming()
		near(t, r.push(offered, 60), slices.Repeat([]int{offered}, 60), 0)
		if burst := r.burst(200); warms && burst < 95 || !warms && burst > 34 {
			t.Errorf("after %d a second it takes %d at once", offered, burst)
		}
	}
}

func TestALimitBelowItsColdFactorPassesCallsAndWarms(t *testing.T) {
	for _, c := range []struct{ count, coldFactor int }{{1, 3}, {2, 3}, {5, 100}} {
		r := newGateRig(warming(tokenBucket(c.count, time.Second), 10*time.Second, c.coldFactor))
		passed := r.push(1000, 30)
		equal(t, passed[0], 1)
		near(t, passed[20:], slices.Repeat([]int{c.count}, 10), 0)
	}
}

func TestAnEditKeepsTheWarmth(t *testing.T) {
	r := hundredWarming()
	r.push(200, 12)
	r.retune(warming(tokenBucket(50, time.Second), time.Minute, 5), 1, true)
	near(t, r.push(200, 3), []int{50, 50, 50}, 1)
}
