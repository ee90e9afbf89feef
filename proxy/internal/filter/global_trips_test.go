package filter_test

import (
	"testing"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/filter/breaker"
	"github.com/fusebox-operator/fusebox/proxy/spec"
	"github.com/fusebox-operator/fusebox/proxy/spec/spectest"
)

var failing, healthy = testCall{fails: true}, testCall{}

func sharedBreaker() spec.Policy {
	policy := spectest.Smallest()
	policy.Breaker.Shared = true
	return policy
}

func callEach(pods []*pod, times int, e testCall) {
	for _, p := range pods {
		for range times {
			p.call(e)
		}
	}
}

func (n *namespace) are(state spec.State, pods []*pod) {
	n.t.Helper()
	for _, p := range pods {
		if got := p.circuits.State(); got != state {
			n.t.Fatalf("%s is %s, want %s", p.Name, got, state)
		}
	}
}

// stayClosed looks only at the end, since a circuit that opened and has no calls would not close again.
func (n *namespace) stayClosed(pods []*pod) {
	n.t.Helper()
	time.Sleep(30 * time.Second)
	n.are(spec.Closed, pods)
}

func (n *namespace) openInTime(pods []*pod) {
	n.t.Helper()
	start := time.Now()
	for _, p := range pods {
		for p.circuits.State() != spec.Open && time.Since(start) < 2*time.Second {
			time.Sleep(time.Millisecond)
		}
	}
	n.are(spec.Open, pods)
	n.t.Logf("%d pods were open after %s", len(pods), time.Since(start))
}

func TestTwentyQuietCallersOpenTogether(t *testing.T) {
	for cause, e := range map[string]testCall{
		"20 of 20 calls from 20 pods failed":               failing,
		"20 of 20 calls from 20 pods took longer than 10s": {slow: true},
	} {
		t.Run(cause, func(t *testing.T) {
			inNamespace(t, sharedBreaker(), func(t *testing.T, n *namespace) {
				callers, silent := n.add(20), n.add(3)
				callEach(callers[:19], 1, e)
				time.Sleep(3 * time.Second)
				n.are(spec.Closed, n.pods)
				callEach(callers[19:], 1, e)
				n.openInTime(n.pods)
				refused, trip := silent[0].call(healthy), silent[0].breakers.Report().LastTrip
				if refused != "circuit-open" || trip.Cause != cause {
					t.Errorf("a pod with an empty window says %q, because %q", refused, trip.Cause)
				}
			})
		})
	}
}

func TestOneBrokenCallerOpensNobodyElse(t *testing.T) {
	for name, othersPerSecond := range map[string]float64{"among idle ones": 0, "among quiet ones": 0.1, "among busy ones": 20} {
		t.Run(name, func(t *testing.T) {
			inNamespace(t, sharedBreaker(), func(t *testing.T, n *namespace) {
				broken, others := n.add(1)[0], n.add(19)
				offer(others, othersPerSecond)
				broken.offer(200, failing)
				n.stayClosed(others)
				if broken.circuits.State() == spec.Closed {
					t.Error("the broken one is closed")
				}
				for _, p := range others {
					within(t, "trips", len(tripsOf(p.circuits)), 0, 0)
				}
			})
		})
	}
}

func TestPodsThatOpenedByThemselvesStillWarnTheRest(t *testing.T) {
	inNamespace(t, sharedBreaker(), func(t *testing.T, n *namespace) {
		busy, quiet := n.add(2), n.add(5)
		time.Sleep(time.Second)
		callEach(busy, 20, failing)
		n.are(spec.Open, busy)
		n.openInTime(quiet)

		// The busy pods make no more calls, so they still hold their failures when the others recover.
		time.Sleep(5 * time.Second)
		n.are(spec.HalfOpen, n.pods)
		callEach(quiet, 1, healthy)
		n.stayClosed(append(quiet, n.add(1)...))
		within(t, "a busy pod's trips", int(tripsOf(busy[0].circuits)[spec.RuleFailurePercent]), 1, 1)
	})
}

func TestEachPodRecoversByItselfAndHearsOfTheNextOutage(t *testing.T) {
	inNamespace(t, sharedBreaker(), func(t *testing.T, n *namespace) {
		pods := n.add(20)
		for range 3 {
			callEach(pods, 1, failing)
			n.openInTime(pods)
			time.Sleep(5 * time.Second)
			callEach(pods[:10], 1, healthy)
			time.Sleep(time.Second)
			n.are(spec.Closed, pods[:10])
			n.are(spec.HalfOpen, pods[10:])
			callEach(pods[10:], 1, healthy)
			time.Sleep(time.Second)
			n.are(spec.Closed, pods)
		}
	})
}

func TestFailuresFromBeforeARecoveryDoNotUndoIt(t *testing.T) {
	for name, lose := range map[string]func(n *namespace, stale []*pod) (restore func()){
		"under a new leader": func(n *namespace, _ []*pod) func() {
			n.killOperator()
			return func() {
				n.startOperator()
				for _, p := range n.pods {
					p.connect()
				}
			}
		},
		"from pods that were cut off": func(_ *namespace, stale []*pod) func() {
			for _, p := range stale {
				p.disconnect(false)
			}
			return func() {
				for _, p := range stale {
					p.connect()
				}
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			inNamespace(t, sharedBreaker(), func(t *testing.T, n *namespace) {
				recovered, stale := n.add(1), n.add(2)
				restore := lose(n, stale)
				callEach(stale, 15, failing)
				callEach(recovered, 20, failing)
				time.Sleep(5 * time.Second)
				callEach(recovered, 1, healthy)
				time.Sleep(500 * time.Millisecond)
				restore()
				time.Sleep(3 * time.Second)
				n.are(spec.Open, stale)
				n.stayClosed(recovered)
			})
		})
	}
}

func TestANewLeaderDoesNotJudgeByTheFirstPodsToReturn(t *testing.T) {
	inNamespace(t, sharedBreaker(), func(_ *testing.T, n *namespace) {
		onABadNode, others := n.add(2), n.add(5)
		n.killOperator()
		callEach(onABadNode, 15, failing)
		callEach(others, 15, healthy)
		n.startOperator()
		for _, p := range n.pods {
			p.connect()
			time.Sleep(spec.MaxReconnectDelay / 7)
		}
		n.are(spec.Closed, n.pods)
	})
}

func TestALimitAndAnOpenCircuitLeaveEachOtherAlone(t *testing.T) {
	policy := spectest.Smallest()
	policy.RateLimits = []spec.RateLimit{{Name: "overall", Count: 1, Per: spec.Duration(8 * time.Second), Burst: 20}}
	inNamespace(t, policy, func(t *testing.T, n *namespace) {
		p := n.add(1)[0]
		callEach(n.pods, 20, failing)
		for _, step := range []struct {
			after time.Duration
			want  string
			then  spec.State
		}{
			{0, "circuit-open", spec.Open},
			{6 * time.Second, "rate-limited", spec.HalfOpen},
			{3 * time.Second, "", spec.Closed},
		} {
			time.Sleep(step.after)
			if got := p.call(healthy); got != step.want {
				t.Fatalf("refused as %q, want %q", got, step.want)
			}
			n.are(step.then, n.pods)
		}
	})
}

func tripsOf(circuits *breaker.RouteBreakers) map[spec.TripRule]uint64 {
	var history breaker.History
	circuits.AddTo(&history)
	return history.Trips
}
