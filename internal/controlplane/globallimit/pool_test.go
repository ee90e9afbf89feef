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

func inRig(t *testing.T, test func(t *testing.T, r *rig)) {
	synctest.Test(t, func(t *testing.T) { test(t, newRig(t)) })
}

func holds(t *testing.T, a *asker, want float64) {
	t.Helper()
	if math.Abs(a.held-want) > 0.01 {
		t.Errorf("%s holds %v, want %v", a.pod.Name, a.held, want)
	}
}

func TestNamespacesShareNothing(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		a, b, c := r.asker("shop", "a"), r.asker("shop", "b"), r.asker("billing", "c")
		r.ask(time.Second, a, b, c)
		holds(t, a, 0.5)
		holds(t, c, 1)

		r.see(c.Member, 1, 0)
		r.see(a.Member, 1, 10)
		r.see(b.Member, 1, 10)
		if own, others := a.Update().Trips, c.Update().Trips; len(own) != 1 || len(others) != 0 {
			t.Errorf("the namespace was sent %v, and another %v", own, others)
		}
	})
}

func TestAPodThatReportsNonsenseAndIgnoresItsLeasesTakesOnlyAnEqualPart(t *testing.T) {
	for _, number := range []float64{math.NaN(), math.Inf(1), math.Inf(-1), -5, 1e300} {
		inRig(t, func(t *testing.T, r *rig) {
			honest := r.asker("shop", "honest")
			r.ask(time.Second, honest)
			r.join("shop", "broken").Report(spec.GlobalUsage{Demands: []spec.Demand{{LimitID: overall, Wanted: number, Held: number, Using: number}}}, bound(&r.policy))
			for range 60 {
				if r.ask(time.Second, honest); !(honest.held >= 0.5 && honest.held <= 1) {
					t.Fatalf("beside %v, the honest pod holds %v", number, honest.held)
				}
			}
		})
	}
}

func TestACutThatIsNeverAcknowledgedIsNotAwaitedForEver(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		stuck, next := r.asker("shop", "stuck"), r.asker("shop", "next")
		r.ask(time.Second, stuck)
		r.ask(holdFor-time.Second, next)
		holds(t, next, spec.FirstShare)
		r.ask(2*time.Second, next)
		holds(t, next, 0.5)
	})
}

func TestALostLeaseIsSentAgain(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		a := r.asker("shop", "a")
		r.ask(spec.GlobalInterval, a)
		a.Update()
		r.ask(2*resendAfter, a)
		holds(t, a, 1)

		a.held = spec.FirstShare
		r.ask(time.Second, a)
		holds(t, a, 1)
	})
}

func TestANewcomerKeepsItsFirstShareWhileTheSilentHoldAll(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		silent, next := r.asker("shop", "silent"), r.asker("shop", "next")
		r.ask(time.Second, silent)
		silent.Leave(false)
		r.ask(10*time.Second, next)
		holds(t, next, spec.FirstShare)
		r.pool.Forget(silent.pod.UID)
		r.ask(time.Second, next)
		holds(t, next, 1)
	})
}

func TestAnOldStreamCannotUndoANewOne(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		a, b := r.asker("shop", "a"), r.asker("shop", "b")
		r.ask(time.Second, a, b)
		old := a.Member
		a.Member = r.join("shop", "a")
		a.Report(spec.GlobalUsage{}, bound(&r.policy)) // It has not subscribed again yet.
		old.Leave(true)
		r.ask(time.Second, b)
		holds(t, b, 0.5)
		r.ask(time.Second, a, b)
		old.Report(spec.GlobalUsage{}, bound(&r.policy))
		r.ask(2*holdFor, b)
		holds(t, b, 0.5)

		a.Report(spec.GlobalUsage{}, bound(&r.policy))
		r.ask(time.Second, b)
		holds(t, b, 1)
	})
}

func TestAWindowTripsOnce(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		a, b, late := r.join("shop", "a"), r.join("shop", "b"), r.join("shop", "late")
		r.see(a, 7, 10)
		r.see(b, 1, 10)
		if trips := a.Update().Trips; len(trips) != 1 || trips[0].Generation != 7 || trips[0].CircuitID != payments {
			t.Fatalf("sent %v", trips)
		}
		r.see(a, 7, 11)
		r.see(late, 1, 0)
		r.see(b, 2, 0) // It never took its order, which is now out of date.
		for _, m := range []*Member{a, b, late} {
			if trips := m.Update().Trips; len(trips) > 0 {
				t.Errorf("%s was sent %v", m.pod.Name, trips)
			}
		}
	})
}

func TestAnEditAppliesToWindowsThatHaveNotChanged(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		a, b := r.join("shop", "a"), r.join("shop", "b")
		r.see(a, 1, 5)
		r.see(b, 1, 5)
		r.policy.Breaker.MinimumCalls = 10
		if r.see(a, 1, 5); len(b.Update().Trips) != 1 {
			t.Error("the new minimumCalls was not applied")
		}
	})
}

func TestOnePodsStateIsBoundedAndNothingOutlivesThePods(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		var m *Member
		for stream := range 4 {
			var use spec.GlobalUsage
			for i := range 1000 {
				id, host := overall, fmt.Sprintf("%d-%d.example.com", stream, i)
				id.Target = host
				use.Demands = append(use.Demands, spec.Demand{LimitID: id, Held: spec.FirstShare})
				use.Windows = append(use.Windows, spec.Window{Policy: id.Policy, CircuitID: spec.CircuitID{Host: host, Route: id.Route}})
			}
			m = r.join("shop", "a")
			m.Report(use, func(string, string) *spec.Policy { return &r.policy })
		}
		r.wait(time.Second)
		if limits, circuits := len(r.pool.limits), len(r.pool.circuits); limits != 2*spec.MaxDemands || circuits != spec.MaxWindows {
			t.Errorf("the pool holds %d limits and %d circuits", limits, circuits)
		}
		m.Leave(false)
		if r.wait(holdFor + time.Second); r.pool.entries() != 0 {
			t.Errorf("%d entries are left", r.pool.entries())
		}
	})
}

func TestASmallChangeInOnePodsDemandMovesNoOtherShare(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		var askers []*asker
		for i := range 100 {
			askers = append(askers, r.asker("shop", fmt.Sprint(i)))
		}
		r.ask(2*time.Second, askers...)
		askers[0].Report(spec.GlobalUsage{Demands: []spec.Demand{{LimitID: overall, Wanted: 0.005, Held: askers[0].held}}}, bound(&r.policy))
		r.wait(spec.GlobalInterval)
		for i, a := range askers {
			if leases := a.Update().Leases; (len(leases) > 0) != (i == 0) {
				t.Fatalf("pod %d was sent %v", i, leases)
			}
		}
	})
}

func BenchmarkSettle(b *testing.B) {
	for _, pods := range []int{10, 5000} {
		b.Run(fmt.Sprint(pods, "-pods"), func(b *testing.B) {
			r := &rig{pool: New(reports.NewStore().ExpectedUntil), policy: sharedPolicy()}
			for i := range pods {
				demand := spec.Demand{LimitID: overall, Wanted: float64(i%7) / float64(pods), Held: spec.FirstShare}
				r.join("shop", fmt.Sprint(i)).Report(spec.GlobalUsage{Demands: []spec.Demand{demand}}, bound(&r.policy))
			}
			for now := time.Now(); b.Loop(); now = now.Add(time.Second) {
				r.pool.limits[limitKey{"shop", overall}].settle(now)
			}
		})
	}
}
