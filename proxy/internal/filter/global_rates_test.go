package filter_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/spec"
	"github.com/fusebox-operator/fusebox/proxy/spec/spectest"
)

const settlesIn = 3 * time.Second

func limited(limit spec.RateLimit) spec.Policy {
	policy := spectest.Smallest()
	limit.Name, limit.Shared = "overall", true
	policy.RateLimits = []spec.RateLimit{limit}
	return policy
}

func rate(count int, per time.Duration) spec.Policy {
	return limited(spec.RateLimit{Count: count, Burst: count, Per: spec.Duration(per)})
}

// admitsAHundred checks each of the next seconds.
func (n *namespace) admitsAHundred(when string, seconds int) {
	n.t.Helper()
	var totals []int64
	for range seconds {
		_, all := n.admittedIn(time.Second)
		totals = append(totals, all)
	}
	within(n.t, when+", the fewest calls in a second", slices.Min(totals), 90, 110)
	within(n.t, when+", the most calls in a second", slices.Max(totals), 90, 110)
}

// watchShares fails the test if the pods' shares are ever seen to pass the whole, once all have a lease.
func (n *namespace) watchShares() (stop func()) {
	time.Sleep(time.Second)
	pods := n.pods
	return background(func(ctx context.Context) {
		for sleep(ctx, latency/2) {
			if total := sum(pods, (*pod).share); total > 1+1e-6 {
				n.t.Errorf("the shares add up to %v", total)
				return
			}
		}
	})
}

func TestFivePodsWithUnevenDemandShareAHundredASecond(t *testing.T) {
	paced := limited(spec.RateLimit{Count: 100, Burst: 1, Per: spec.Duration(time.Second), MaxWait: spec.Duration(500 * time.Millisecond)})
	for name, policy := range map[string]spec.Policy{"refusing": rate(100, time.Second), "queueing": paced} {
		t.Run(name, func(t *testing.T) {
			inNamespace(t, policy, func(t *testing.T, n *namespace) {
				pods := n.add(5)
				defer n.watchShares()()
				for _, demand := range [][]float64{
					{200, 80, 20, 10, 2}, {2, 10, 20, 80, 200}, {1000, 0, 0, 0, 0}, {0, 0, 0, 0, 150},
					{50, 50, 50, 50, 50}, {60, 20, 15, 10, 5}, {500, 19, 19, 19, 19},
				} {
					offer(pods, demand...)
					time.Sleep(settlesIn)
					n.admitsAHundred(fmt.Sprint("asked ", demand), 5)
				}
			})
		})
	}
}

func TestAPodUnderItsEqualPartIsNeverRefused(t *testing.T) {
	inNamespace(t, rate(100, time.Second), func(t *testing.T, n *namespace) {
		offer(n.add(5), 1000, 80, 15, 10, 2)
		time.Sleep(settlesIn)
		each, _ := n.admittedIn(10 * time.Second)
		for i, want := range []int64{355, 355, 150, 100, 20} {
			within(t, fmt.Sprint("pod ", i), each[i], want-1-want/200*10, want+1+want/200*10)
		}
	})
}

func TestCallsThatComeAtRandomStillFillTheLimit(t *testing.T) {
	inNamespace(t, rate(100, time.Second), func(t *testing.T, n *namespace) {
		for i, p := range n.add(5) {
			p.offerAtRandom([]float64{200, 80, 20, 10, 2}[i])
		}
		time.Sleep(settlesIn)
		for range 6 {
			_, all := n.admittedIn(5 * time.Second)
			within(t, "calls a second", all/5, 90, 110)
		}
	})
}

func TestSharesDoNotChaseTheNoiseOfManyQuietPods(t *testing.T) {
	for _, c := range []struct {
		pods      int
		each      float64
		perSecond int64
	}{{20, 5, 85}, {100, 1, 65}, {100, 2, 90}} {
		inNamespace(t, rate(100, time.Second), func(t *testing.T, n *namespace) {
			for _, p := range n.add(c.pods) {
				p.offerAtRandom(c.each)
			}
			time.Sleep(15 * time.Second)
			_, all := n.admittedIn(15 * time.Second)
			within(t, fmt.Sprintf("calls a second, of %v from each of %d pods", c.each, c.pods), all/15, c.perSecond, 110)
		})
	}
}

func TestSharesFollowReplicas(t *testing.T) {
	inNamespace(t, rate(100, time.Second), func(t *testing.T, n *namespace) {
		offer(n.add(5), 200, 80, 20, 10, 2)
		time.Sleep(settlesIn)
		offer(n.add(15), 40)
		time.Sleep(settlesIn)
		n.admitsAHundred("scaled up", 5)

		for _, p := range n.pods[2:] {
			p.stop()
		}
		time.Sleep(settlesIn)
		n.admitsAHundred("scaled down", 5)

		killed := n.pods[0]
		killed.stopCalling()
		killed.disconnect(false)
		n.pool.Forget(killed.UID)
		offer(n.pods[1:2], 150)
		time.Sleep(settlesIn)
		n.admitsAHundred("after a pod was killed", 5)
	})
}

func TestAQuietPodsFirstCallsPass(t *testing.T) {
	for name, c := range map[string]struct {
		busy   float64
		passes int
	}{"with capacity to spare": {20, 15}, "beside a pod that wants it all": {1000, 1}} {
		t.Run(name, func(t *testing.T) {
			inNamespace(t, rate(100, time.Second), func(t *testing.T, n *namespace) {
				offer(n.add(5), c.busy, 0, 0, 0, 0)
				time.Sleep(time.Minute)
				for i := range c.passes {
					if refused := n.pods[4].call(testCall{}); refused != "" {
						t.Fatalf("call %d: %s", i, refused)
					}
				}
			})
		})
	}
}

func TestASlowLimitIsShared(t *testing.T) {
	inNamespace(t, rate(10, time.Minute), func(t *testing.T, n *namespace) {
		offer(n.add(3), 2, 2.0/60, 0)
		time.Sleep(2 * time.Minute)
		each, all := n.admittedIn(10 * time.Minute)
		within(t, "calls in ten minutes", all, 90, 110)
		within(t, "those of the pod that makes 20", each[1], 18, 21)
	})
}

func TestARateIsSharedByMorePodsThanItsCount(t *testing.T) {
	inNamespace(t, rate(10, time.Minute), func(t *testing.T, n *namespace) {
		offer(n.add(25), 0.5)
		_, all := n.admittedIn(time.Minute)
		within(t, "calls in the first minute, with one for each new pod", all, 10, 10+10+25)
		each, all := n.admittedIn(10 * time.Minute)
		within(t, "calls in ten minutes", all, 90, 110)
		within(t, "the fewest of one pod", slices.Min(each), 3, 5)
	})
}

func TestASteadyNamespaceSendsNothing(t *testing.T) {
	inNamespace(t, rate(100, time.Second), func(t *testing.T, n *namespace) {
		offer(n.add(20), 50)
		time.Sleep(settlesIn)
		offer(n.pods, 0)
		time.Sleep(time.Minute)
		messages := func(p *pod) int64 { return p.messages.Load() }
		before := sum(n.pods, messages)
		time.Sleep(time.Minute)
		within(t, "messages in an idle minute", sum(n.pods, messages)-before, 0, 0)
	})
}
