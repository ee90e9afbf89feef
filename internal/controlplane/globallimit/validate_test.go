package globallimit

import (
	"math"
	"net/netip"
	"testing"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

func routedPolicy() *spec.Policy {
	policy := sharedPolicy()
	policy.RateLimits = append(policy.RateLimits, spec.RateLimit{Name: "per-pod"})
	policy.Routes = []spec.Route{
		{Name: "charge", RuleSet: spec.RuleSet{RateLimits: []spec.RateLimit{{Name: "charges", Shared: true, Concurrent: true}}}},
		{Name: "own-breaker", RuleSet: spec.RuleSet{Breaker: &spec.Breaker{}}},
		{Name: "no-breaker", Disable: []spec.RuleName{spec.NameBreaker}},
	}
	return &policy
}

func TestADemandCountsOnlyForASharedLimitThatTheSidecarIsBoundTo(t *testing.T) {
	for name, c := range map[string]struct {
		edit   func(*spec.LimitID)
		counts bool
	}{
		"the policy's limit":            {func(*spec.LimitID) {}, true},
		"a route's":                     {func(id *spec.LimitID) { id.Route, id.Name = "charge", "charges" }, true},
		"the policy's, as if a route's": {func(id *spec.LimitID) { id.Route = "charge" }, false},
		"another policy":                {func(id *spec.LimitID) { id.Policy = "shop/other" }, false},
		"another target":                {func(id *spec.LimitID) { id.Target = "shop/other" }, false},
		"no such route":                 {func(id *spec.LimitID) { id.Route = "" }, false},
		"no such limit":                 {func(id *spec.LimitID) { id.Name = "charges" }, false},
		"a limit that is not shared":    {func(id *spec.LimitID) { id.Name = "per-pod" }, false},
	} {
		id := overall
		c.edit(&id)
		if got := validDemands("shop", []spec.Demand{{LimitID: id}}, bound(routedPolicy())); (len(got) == 1) != c.counts {
			t.Errorf("%s: accepted %v", name, got)
		}
	}
}

func TestAWindowCountsOnlyIfItIsPossibleAndBound(t *testing.T) {
	for name, c := range map[string]struct {
		edit   func(*spec.Window)
		counts bool
	}{
		"the policy's breaker":     {func(*spec.Window) {}, true},
		"a route that inherits it": {func(w *spec.Window) { w.Route = "charge" }, true},
		"one pod of the Service":   {func(w *spec.Window) { w.Endpoint = netip.MustParseAddrPort("10.0.0.1:80") }, true},
		"a route with its own":     {func(w *spec.Window) { w.Route = "own-breaker" }, false},
		"a route with none":        {func(w *spec.Window) { w.Route = "no-breaker" }, false},
		"another target":           {func(w *spec.Window) { w.Service = "shop/other" }, false},
		"a target in two halves":   {func(w *spec.Window) { w.Service, w.Host = "shop/", "payments" }, false},
		"a key":                    {func(w *spec.Window) { w.Key = "0123456789abcdef" }, false},
		"text in an address":       {func(w *spec.Window) { w.Endpoint = netip.MustParseAddrPort("[fe80::1%text]:80") }, false},
		"negative failures":        {func(w *spec.Window) { w.Failures = -1 }, false},
		"negative calls":           {func(w *spec.Window) { w.Calls, w.Failures = -1, 0 }, false},
		"more failures than calls": {func(w *spec.Window) { w.Failures = 11 }, false},
		"more slow than calls":     {func(w *spec.Window) { w.Slow = 11 }, false},
		"more calls than can be":   {func(w *spec.Window) { w.Calls = math.MaxInt }, false},
	} {
		w := spec.Window{Policy: overall.Policy, CircuitID: payments, Calls: 10, Failures: 10}
		c.edit(&w)
		if got := validWindows("shop", []spec.Window{w, w}, bound(routedPolicy())); len(got) > 1 || (len(got) == 1) != c.counts {
			t.Errorf("%s: accepted %v", name, got)
		}
	}
}
