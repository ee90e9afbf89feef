package ratelimit

import (
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func same[T comparable](t *rapid.T, what string, got, want T) {
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func milliseconds(t *rapid.T, label string, most int) time.Duration {
	return time.Duration(rapid.IntRange(1, most).Draw(t, label)) * ms
}

// The model counts in whole numbers: a token is per, and each nanosecond earns count.
func TestBucketAgreesWithWholeNumbers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		per := milliseconds(t, "per", 60_000)
		l := tokenBucket(rapid.IntRange(1, 1000).Draw(t, "count"), per)
		l.Burst = rapid.IntRange(1, 20).Draw(t, "burst")
		r, count, full := newGateRig(l), time.Duration(l.Count), time.Duration(l.Burst)*per
		held := full
		t.Repeat(map[string]func(*rapid.T){
			"wait": func(t *rapid.T) {
				d := milliseconds(t, "for", 2000)
				r.now, held = r.now+d, min(full, held+d*time.Duration(l.Count))
			},
			"call": func(t *rapid.T) {
				verdict := r.decide()
				if same(t, "admitted", verdict.admit, held >= per); verdict.admit {
					r.take(&r.params)
					held -= per
				} else {
					same(t, "the wait is right", (verdict.wait-(per-held)/count).Abs() <= 1, true)
				}
				same(t, "the rest is right", (r.idleAt(&r.params)-r.now-(full-held)/count).Abs() <= 1, true)
			},
		})
	})
}

// The model lives through every millisecond, and lets the first in line go if the last went long enough ago.
func TestQueueAgreesWithATurnstile(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		gap, maxWait := milliseconds(t, "gap", 50), milliseconds(t, "maxWait", 300)
		r := newGateRig(paced(tokenBucket(7, 7*gap), maxWait))
		var line, gone []*waiter
		free := r.now
		turn := func() {
			if len(line) > 0 && r.now >= free {
				line, gone, free = line[1:], append(gone, line[0]), r.now+gap
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"wait": func(t *rapid.T) {
				for range milliseconds(t, "for", 60) / ms {
					r.now += ms
					turn()
				}
			},
			"call": func(t *rapid.T) {
				wait := max(0, free-r.now) + time.Duration(len(line))*gap
				if wait > maxWait {
					same(t, "verdict", r.decide(), decision{wait: wait - maxWait})
					return
				}
				same(t, "verdict", r.decide(), decision{admit: true, wait: wait})
				line = append(line, r.arrive())
				turn()
			},
			"leave": func(t *rapid.T) {
				if len(line) == 0 {
					t.Skip("nobody waits")
				}
				i := rapid.IntRange(0, len(line)-1).Draw(t, "who")
				r.leave(line[i])
				if line = slices.Delete(line, i, i+1); i == 0 && len(line) > 0 {
					same(t, "the next is woken", len(line[0].wakeup), 1)
				}
			},
			"": func(t *rapid.T) {
				for _, w := range gone {
					same(t, "a turn that is due", r.pollWaiter(w), 0)
					same(t, "it is woken", len(w.wakeup), 1)
				}
				for i, w := range line {
					want := never
					if i == 0 {
						want = free - r.now
					}
					same(t, "a turn to come", r.pollWaiter(w), want)
					select {
					case <-w.wakeup:
					default:
					}
				}
				gone = nil
				same(t, "places", r.held, len(line))
			},
		})
	})
}

func TestWarmUpStaysBetweenTheColdAndTheWarmLimit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		plain := tokenBucket(rapid.IntRange(1, 200).Draw(t, "count"), milliseconds(t, "per", 5000))
		factor := rapid.IntRange(2, 10).Draw(t, "coldFactor")
		l := warming(plain, milliseconds(t, "period", 20_000), factor)
		r, warm := newGateRig(l), newGateRig(plain)
		coldGap := plain.Per.Std()*time.Duration(factor)/time.Duration(l.Count) + ms
		coldBurst := max(1, l.Count/factor)
		t.Repeat(map[string]func(*rapid.T){
			"call": func(t *rapid.T) {
				r.now += milliseconds(t, "after", 1500)
				warm.now = r.now
				passed := r.burst(rapid.IntRange(1, 100).Draw(t, "calls"))
				same(t, "passed by the warm limit too", warm.burst(passed), passed)
			},
			"starve": func(t *rapid.T) {
				r.now += coldGap + time.Second
				same(t, "admitted at the cold rate", r.decide().admit, true)
			},
			"obey": func(t *rapid.T) {
				if verdict := r.decide(); !verdict.admit {
					r.now += verdict.wait + ms
					same(t, "admitted when told", r.decide().admit, true)
				}
			},
			"rest": func(t *rapid.T) {
				r.now = max(r.now, r.idleAt(&r.params)) + ms
				warm.now = r.now
				same(t, "a cold burst", warm.burst(r.burst(math.MaxUint8)), coldBurst)
			},
		})
	})
}
