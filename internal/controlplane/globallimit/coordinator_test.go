package globallimit

import (
	"fmt"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fusebox-operator/fusebox/internal/controlplane/reports"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

func withFixture(t *testing.T, test func(t *testing.T, r *fixture)) {
	synctest.Test(t, func(t *testing.T) { test(t, newFixture(t)) })
}

func expectShare(t *testing.T, a *greedyPod, want float64) {
	t.Helper()
	if math.Abs(a.held-want) > 0.01 {
		t.Errorf("%s holds %v, want %v", a.pod.Name, a.held, want)
	}
}

func TestNamespacesShareNothing(t *testing.T) {
	withFixture(t, func(t *testing.T, r *fixture) {
		a, b, c := r.greedyPod("shop", "a"), r.greedyPod("shop", "b"), r.greedyPod("billing", "c")
		r.demandAll(time.Second, a, b, c)
		expectShare(t, a, 0.5)
		expectShare(t, c, 1)

		r.reportWindow(c.Session, 1, 0)
		r.reportWindow(a.Session, 1, 10)
		r.reportWindow(b.Session, 1, 10)
		if own, others := a.Update().Trips, c.Update().Trips; len(own) != 1 || len(others) != 0 {
			t.Errorf("the namespace was sent %v, and another %v", own, others)
		}
	})
}

func TestAPodThatReportsNonsenseAndIgnoresItsLeasesTakesOnlyAnEqualPart(t *testing.T) {
	for _, number := range []float64{math.NaN(), math.Inf(1), math.Inf(-1), -5, 1e300} {
		withFixture(t, func(t *testing.T, r *fixture) {
			honest := r.greedyPod("shop", "honest")
			r.demandAll(time.Second, honest)
			nonsense := spec.Demand{LimitID: overall, Wanted: number, Held: number, Using: number}
			r.join("shop", "broken").Report(spec.GlobalUsage{Demands: []spec.Demand{nonsense}}, bound(&r.policy))
			for range 60 {
				if r.demandAll(time.Second, honest); !(honest.held >= 0.5 && honest.held <= 1) {
					t.Fatalf("beside %v, the honest pod holds %v", number, honest.held)
				}
			}
		})
	}
}

func TestALowerShareThatIsNeverAcknowledgedIsNotAwaitedForEver(t *testing.T) {
	withFixture(t, func(t *testing.T, r *fixture) {
		stuck, next := r.greedyPod("shop", "stuck"), r.greedyPod("shop", "next")
		r.demandAll(time.Second, stuck)
		r.demandAll(leaseTimeout-time.Second, next)
		expectShare(t, next, spec.FirstShare)
		r.demandAll(2*time.Second, next)
		expectShare(t, next, 0.5)
	})
}

func TestALostLeaseIsSentAgain(t *testing.T) {
	withFixture(t, func(t *testing.T, r *fixture) {
		a := r.greedyPod("shop", "a")
		r.demandAll(spec.GlobalInterval, a)
		a.Update()
		r.demandAll(2*resendAfter, a)
		expectShare(t, a, 1)

		a.held = spec.FirstShare
		r.demandAll(time.Second, a)
		expectShare(t, a, 1)
	})
}

func TestANewcomerKeepsItsFirstShareWhileDisconnectedPodsHoldAll(t *testing.T) {
	withFixture(t, func(t *testing.T, r *fixture) {
		disconnected, next := r.greedyPod("shop", "silent"), r.greedyPod("shop", "next")
		r.demandAll(time.Second, disconnected)
		disconnected.Leave(false)
		r.demandAll(10*time.Second, next)
		expectShare(t, next, spec.FirstShare)
		r.coordinator.Forget(disconnected.pod.UID)
		r.demandAll(time.Second, next)
		expectShare(t, next, 1)
	})
}

func TestAnOldStreamCannotUndoANewOne(t *testing.T) {
	withFixture(t, func(t *testing.T, r *fixture) {
		a, b := r.greedyPod("shop", "a"), r.greedyPod("shop", "b")
		r.demandAll(time.Second, a, b)
		old := a.Session
		a.Session = r.join("shop", "a")
		a.Report(spec.GlobalUsage{}, bound(&r.policy)) // It has not subscribed again yet.
		old.Leave(true)
		r.demandAll(time.Second, b)
		expectShare(t, b, 0.5)
		r.demandAll(time.Second, a, b)
		old.Report(spec.GlobalUsage{}, bound(&r.policy))
		r.demandAll(2*leaseTimeout, b)
		expectShare(t, b, 0.5)

		a.Report(spec.GlobalUsage{}, bound(&r.policy))
		r.demandAll(time.Second, b)
		expectShare(t, b, 1)
	})
}

func TestAWindowTripsOnce(t *testing.T) {
	withFixture(t, func(t *testing.T, r *fixture) {
		a, b, late := r.join("shop", "a"), r.join("shop", "b"), r.join("shop", "late")
		r.reportWindow(a, 7, 10)
		r.reportWindow(b, 1, 10)
		if trips := a.Update().Trips; len(trips) != 1 || trips[0].Generation != 7 || trips[0].CircuitID != payments {
			t.Fatalf("sent %v", trips)
		}
		r.reportWindow(a, 7, 11)
		r.reportWindow(late, 1, 0)
		r.reportWindow(b, 2, 0) // It never fetched its trip, which is now out of date.
		for _, session := range []*Session{a, b, late} {
			if trips := session.Update().Trips; len(trips) > 0 {
				t.Errorf("%s was sent %v", session.pod.Name, trips)
			}
		}
	})
}

func TestAnEditAppliesToWindowsThatHaveNotChanged(t *testing.T) {
	withFixture(t, func(t *testing.T, r *fixture) {
		a, b := r.join("shop", "a"), r.join("shop", "b")
		r.reportWindow(a, 1, 5)
		r.reportWindow(b, 1, 5)
		r.policy.Breaker.MinimumCalls = 10
		if r.reportWindow(a, 1, 5); len(b.Update().Trips) != 1 {
			t.Error("the new minimumCalls was not applied")
		}
	})
}

func TestOnePodsStateIsBoundedAndNothingOutlivesThePods(t *testing.T) {
	withFixture(t, func(t *testing.T, r *fixture) {
		var session *Session
		for stream := range 4 {
			var usage spec.GlobalUsage
			for i := range 1000 {
				id, host := overall, fmt.Sprintf("%d-%d.example.com", stream, i)
				id.Target = host
				usage.Demands = append(usage.Demands, spec.Demand{LimitID: id, Held: spec.FirstShare})
				usage.Windows = append(usage.Windows, spec.Window{Policy: id.Policy, CircuitID: spec.CircuitID{Host: host, Route: id.Route}})
			}
			session = r.join("shop", "a")
			session.Report(usage, func(string, string) *spec.Policy { return &r.policy })
		}
		r.wait(time.Second)
		if limits, circuits := len(r.coordinator.limits), len(r.coordinator.circuits); limits != 2*spec.MaxDemands || circuits != spec.MaxWindows {
			t.Errorf("it holds %d limits and %d circuits", limits, circuits)
		}
		session.Leave(false)
		if r.wait(leaseTimeout + time.Second); r.coordinator.entries() != 0 {
			t.Errorf("%d entries are left", r.coordinator.entries())
		}
	})
}

func TestASmallChangeInOnePodsDemandMovesNoOtherShare(t *testing.T) {
	withFixture(t, func(t *testing.T, r *fixture) {
		var pods []*greedyPod
		for i := range 100 {
			pods = append(pods, r.greedyPod("shop", fmt.Sprint(i)))
		}
		r.demandAll(2*time.Second, pods...)
		pods[0].Report(spec.GlobalUsage{Demands: []spec.Demand{{LimitID: overall, Wanted: 0.005, Held: pods[0].held}}}, bound(&r.policy))
		r.wait(spec.GlobalInterval)
		for i, a := range pods {
			if leases := a.Update().Leases; (len(leases) > 0) != (i == 0) {
				t.Fatalf("pod %d was sent %v", i, leases)
			}
		}
	})
}

func BenchmarkSettle(b *testing.B) {
	for _, pods := range []int{10, 5000} {
		b.Run(fmt.Sprint(pods, "-pods"), func(b *testing.B) {
			r := &fixture{coordinator: New(reports.NewStore().GraceUntil), policy: sharedPolicy()}
			for i := range pods {
				demand := spec.Demand{LimitID: overall, Wanted: float64(i%7) / float64(pods), Held: spec.FirstShare}
				r.join("shop", fmt.Sprint(i)).Report(spec.GlobalUsage{Demands: []spec.Demand{demand}}, bound(&r.policy))
			}
			for now := time.Now(); b.Loop(); now = now.Add(time.Second) {
				r.coordinator.limits[limitKey{"shop", overall}].evaluate(now)
			}
		})
	}
}
