package breaker

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/filter"
	"github.com/fusebox-operator/fusebox/proxy/internal/uptime"
	"github.com/fusebox-operator/fusebox/proxy/spec"
	"github.com/fusebox-operator/fusebox/proxy/spec/spectest"
)

// sharedCircuit is the smallest breaker with scope: Namespace, on fake time.
type sharedCircuit struct {
	*tenants
	*PolicyBreakers
	t *testing.T
}

func withSharedCircuit(t *testing.T, test func(t *testing.T, c sharedCircuit)) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(-uptime.Now())
		c := sharedCircuit{new(tenants), NewPolicyBreakers("shop/payments", func(Change) {}), t}
		rules := spectest.Smallest().Breaker
		rules.Shared = true
		c.filter = Filter{Breakers: c.NewRouteBreakers(spec.CircuitID{Service: "shop/payments"}, *rules), Rules: rules, Next: c.tenants}
		defer func() { c.filter.Breakers.Retire() }()
		test(t, c)
	})
}

func (c sharedCircuit) only() spec.Window {
	c.t.Helper()
	windows := c.Windows()
	if len(windows) != 1 {
		c.t.Fatalf("reported %+v", windows)
	}
	return windows[0]
}

func (c sharedCircuit) is(want spec.State, windows int) {
	c.t.Helper()
	if synctest.Wait(); c.filter.Breakers.State() != want || len(c.Windows()) != windows {
		c.t.Fatalf("%s with %+v, want %s with %d windows", c.filter.Breakers.State(), c.Windows(), want, windows)
	}
}

func (c sharedCircuit) tripFromOperator(w spec.Window) {
	c.Trip(spec.SharedTrip{
		Policy: w.Policy, CircuitID: w.CircuitID, Generation: w.Generation, Rule: spec.RuleSlowCalls, Cause: "the namespace's",
	})
}

func TestASharedTripOpensOnceAndALateCopyChangesNothing(t *testing.T) {
	withSharedCircuit(t, func(t *testing.T, c sharedCircuit) {
		c.admits("", filter.Failure)
		seen := c.only()
		if seen.Calls != 1 || seen.Failures != 1 || seen.Recovered {
			t.Fatalf("reported %+v", seen)
		}
		c.tripFromOperator(seen)
		c.is(spec.Open, 0)
		if trip := c.Report().LastTrip; trip.Rule != spec.RuleSlowCalls || trip.Cause != "the namespace's" {
			t.Errorf("tripped by %+v", trip)
		}
		time.Sleep(5 * time.Second)
		c.tripFromOperator(seen)
		c.is(spec.HalfOpen, 0)
		c.admits("", filter.Success)
		c.tripFromOperator(seen)
		c.is(spec.Closed, 1)
		if !c.only().Recovered {
			t.Error("it does not say that it has just recovered")
		}
		if time.Sleep(10 * time.Second); c.only().Recovered {
			t.Error("it still says so a window later")
		}
	})
}

func TestACircuitThatOpenedByItselfReportsItsFailuresUntilTheyAreUsedOrOld(t *testing.T) {
	for name, end := range map[string]func(sharedCircuit){
		"used": func(c sharedCircuit) { c.tripFromOperator(c.only()) },
		"old":  func(sharedCircuit) { time.Sleep(5 * time.Second) },
	} {
		t.Run(name, func(t *testing.T) {
			withSharedCircuit(t, func(t *testing.T, c sharedCircuit) {
				before := c.only()
				for range 20 {
					c.admits("", filter.Failure)
				}
				time.Sleep(5 * time.Second)
				if w := c.only(); w.Failures != 20 || w.Generation != before.Generation {
					t.Fatalf("reported %+v after %+v", w, before)
				}
				end(c)
				c.is(spec.HalfOpen, 0)
			})
		})
	}
}

func TestASharedTripIsForOneCircuitWhileItIsShared(t *testing.T) {
	withSharedCircuit(t, func(_ *testing.T, c sharedCircuit) {
		seen, old, rules := c.only(), c.filter.Breakers, *c.filter.Rules
		c.filter.Breakers = c.NewRouteBreakers(old.id, rules)
		old.Retire()
		c.tripFromOperator(seen)
		c.is(spec.Closed, 1)

		seen, rules.Shared = c.only(), false
		c.filter.Breakers.SetRules(rules)
		c.tripFromOperator(seen)
		c.is(spec.Closed, 0)
	})
}
