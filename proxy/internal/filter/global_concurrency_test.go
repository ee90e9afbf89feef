package filter_test

import (
	"slices"
	"testing"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

func concurrent(count int) spec.Policy {
	return limited(spec.RateLimit{Count: count, Concurrent: true})
}

// inFlightOver lets time pass, and returns the mean and the most calls that were in flight.
func (n *namespace) inFlightOver(d time.Duration) (mean float64, most int64) {
	const step = 7 * time.Millisecond
	for range d / step {
		time.Sleep(step)
		now := sum(n.pods, func(p *pod) int64 { return p.inFlight.Load() })
		mean, most = mean+float64(now)/float64(d/step), max(most, now)
	}
	return mean, most
}

func TestPermitsFollowDemandAndAreNeverLentTwice(t *testing.T) {
	for _, takes := range []time.Duration{200 * time.Millisecond, time.Second} {
		t.Run(takes.String(), func(t *testing.T) {
			inNamespace(t, concurrent(100), func(t *testing.T, n *namespace) {
				pods := n.add(5)
				for _, wanted := range [][]float64{{200, 80, 20, 10, 2}, {0, 0, 0, 0, 200}, {200, 0, 0, 0, 0}, {60, 60, 60, 60, 60}} {
					for i, p := range pods {
						p.offer(wanted[i]/takes.Seconds(), testCall{takes: takes})
					}
					_, most := n.inFlightOver(settlesIn + takes)
					within(t, "the most in flight while shares move", most, 0, 100)
					mean, most := n.inFlightOver(3 * time.Second)
					within(t, "the mean in flight", mean, 90, 100)
					within(t, "the most in flight", most, 90, 100)
				}
			})
		})
	}
}

func TestAPermitMovesOnlyWhenItsCallEnds(t *testing.T) {
	inNamespace(t, concurrent(10), func(t *testing.T, n *namespace) {
		pods := n.add(2)
		time.Sleep(settlesIn)
		pods[0].offer(20, testCall{takes: 2 * time.Minute})
		time.Sleep(settlesIn)
		pods[1].offer(20, testCall{takes: time.Second})
		_, most := n.inFlightOver(2*time.Minute + settlesIn)
		within(t, "the most in flight", most, 10, 10)
		within(t, "the second pod's share", pods[1].share(), 0.5, 0.5)
	})
}

func TestMorePodsThanPermitsTakeTurns(t *testing.T) {
	inNamespace(t, concurrent(3), func(t *testing.T, n *namespace) {
		for _, p := range n.add(10) {
			p.offer(50, testCall{takes: 100 * time.Millisecond})
		}
		time.Sleep(settlesIn)
		mean, most := n.inFlightOver(30 * time.Second)
		within(t, "the most in flight", most, 3, 3)
		within(t, "the mean in flight", mean, 2, 3)
		each, all := n.admittedIn(30 * time.Second)
		within(t, "the fewest calls of one pod", slices.Min(each), all/10*2/3, all/10)
	})
}

func TestAPermitLeavesAnIdlePodForOneThatWantsIt(t *testing.T) {
	inNamespace(t, concurrent(1), func(t *testing.T, n *namespace) {
		pods := n.add(4)
		time.Sleep(settlesIn)
		for _, p := range pods {
			p.offer(10, testCall{takes: 10 * time.Millisecond})
			time.Sleep(settlesIn)
			_, all := n.admittedIn(2 * time.Second)
			within(t, "its calls", all, 19, 21)
			p.stopCalling()
		}
	})
}
