package ratelimit

import (
	"testing"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

func shared(l spec.RateLimit) spec.RateLimit {
	l.Shared = true
	return l
}

func (r rig) lease(share float64) { r.Lease(spec.Lease{LimitID: r.Demands()[0].LimitID, Share: share}) }

// push offers evenly spread calls for a second, and returns how many pass.
func (r rig) push(calls int, traits ...trait) (passed int) {
	for range calls {
		passed += r.passes(1, traits...)
		time.Sleep(time.Second / time.Duration(calls))
	}
	return passed
}

func TestAPodTakesATenthUntilItIsLeasedAShareWhichItThenKeeps(t *testing.T) {
	inFakeTime(t, func(t *testing.T) {
		p := policyOf(shared(rate("global", 100, time.Second)), rate("own", 1000, time.Second))
		r := rigFor(p)
		id := spec.LimitID{Policy: p.Name, Target: "shop/payments", Route: spec.DefaultRoute, Name: "global"}
		equal(t, [1]spec.Demand(r.Demands()), [1]spec.Demand{{LimitID: id, Held: spec.FirstShare}})
		equal(t, len(r.Leases()), 0)
		equal(t, r.passes(100), 10)
		equal(t, r.push(500), 10)

		r.lease(0.4)
		r.push(500)
		r = r.edit(p)
		for range 30 {
			equal(t, r.push(500), 40)
		}
		equal(t, [1]spec.Lease(r.Leases()), [1]spec.Lease{{LimitID: id, Share: 0.4}})
		equal(t, r.Demands()[0].Held, 0.4)
		equal(t, r.stats("global").Share, 0.4)

		id.Name = "own"
		r.Lease(spec.Lease{LimitID: id, Share: 0})
		equal(t, r.stats("own").Share, 1)
	})
}

func TestOnlyTheFirstLeaseBringsTokens(t *testing.T) {
	inFakeTime(t, func(t *testing.T) {
		r := newRig(shared(rate("global", 100, time.Second)))
		r.lease(1)
		equal(t, r.passes(200), 100)
		r.lease(0)
		time.Sleep(time.Hour)
		refusedBy(t, r.call(), "global", time.Second)
		r.lease(7)
		refusedBy(t, r.call(), "global", 10*ms)
	})
}

func TestDemandForARateCountsItsRefusalsButNotThePodsOwn(t *testing.T) {
	inFakeTime(t, func(t *testing.T) {
		r := newRig(shared(rate("global", 100, time.Second)), byTenant(rate("banned", 0, time.Second)))
		for _, c := range []struct {
			offered int
			tenant  string
			want    float64
		}{{50, "", 0.5}, {500, "", 1}, {20, "", 0.2}, {500, "a", 0}} {
			r.push(c.offered, tenant(c.tenant))
			equal(t, r.Demands()[0].Wanted, c.want)
		}
	})
}

func TestDemandForASlowRateIsSteadyBetweenCalls(t *testing.T) {
	inFakeTime(t, func(t *testing.T) {
		r := newRig(shared(rate("global", 100, time.Second))).edit(policyOf(shared(rate("global", 10, time.Minute))))
		r.passes(2)
		time.Sleep(50 * time.Second)
		equal(t, r.Demands()[0].Wanted, 0.2)
	})
}

func TestPermitsFollowTheLeaseAndThoseOverItAreReported(t *testing.T) {
	inFakeTime(t, func(t *testing.T) {
		r := newRig(shared(concurrent("global", 4)))
		slow := r.startMany(1, lasting)
		equal(t, r.passes(1), 0)
		equal(t, r.Demands()[0].Wanted, 0.5)
		r.lease(0.75)
		slow = append(slow, r.startMany(2, lasting)...)
		equal(t, r.passes(1), 0)
		equal(t, r.Demands()[0].Using, 0)
		r.lease(0)
		equal(t, r.Demands()[0].Using, 0.75)
		for _, c := range slow {
			c.end()
		}
		time.Sleep(2 * time.Second)
		equal(t, r.Demands()[0].Wanted, 0)
		equal(t, r.passes(1), 0)
		equal(t, r.Demands()[0].Wanted, 0.25)
	})
}

func TestASharedLimitOfZeroWantsNothing(t *testing.T) {
	for _, l := range []spec.RateLimit{rate("global", 0, time.Second), concurrent("global", 0)} {
		r := newRig(shared(l))
		refusedBy(t, r.call(), "global", 0)
		equal(t, r.Demands()[0].Wanted, 0)
	}
}
