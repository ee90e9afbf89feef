package ratelimit

import (
	"testing"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

func serverRig(limits ...spec.RateLimit) rig {
	p := policyOf(limits...)
	p.Server = true
	return rigFor(p)
}

func TestNamedCallersShareALimitAndEachOtherHasItsOwn(t *testing.T) {
	named, others := rate("batch", 3, time.Hour), rate("others", 2, time.Hour)
	named.Callers = spec.CallerMatches{{Namespace: "shop", ServiceAccount: "reports"}, {Namespace: "jobs"}}
	others.OtherCallers = true
	r := serverRig(named, others)
	for _, c := range []struct {
		caller, ip  string
		calls, want int
	}{
		{"shop/reports", "10.0.0.1", 1, 1},
		{"jobs/any", "10.0.0.2", 9, 2},
		{"shop/checkout", "10.0.0.3", 9, 2},
		{"shop/checkout", "10.0.0.4", 9, 0},
		{"blog/reports", "10.0.0.5", 9, 2},
		{"", "10.0.0.6", 9, 2},
		{"", "fd00::7", 9, 2},
	} {
		equal(t, r.passes(c.calls, from(c.caller, c.ip)), c.want)
	}
	equal(t, r.stats("others").Passed, 8)
}

func TestACallerNamedOnOneRouteIsAnOtherOnTheRest(t *testing.T) {
	named, others := rate("batch", 5, time.Hour), rate("others", 1, time.Hour)
	named.Callers, others.OtherCallers = spec.CallerMatches{{Namespace: "jobs"}}, true
	p := policyOf(others)
	p.Server, p.Routes = true, []spec.Route{routeWith("export", named)}
	r := rigFor(p)
	equal(t, r.passes(9, from("jobs/a", "10.0.0.1")), 1)
	equal(t, r.on(p.Routes[0]).passes(9, from("jobs/a", "10.0.0.1")), 5)
}

func TestKeysByCallerAndByAddress(t *testing.T) {
	for source, want := range map[spec.KeySource][3]int{spec.FromCaller: {2, 0, 9}, spec.FromClientIP: {2, 2, 2}} {
		l := rate("each", 2, time.Hour)
		l.Key = &spec.Key{From: source}
		r := serverRig(l)
		got := [3]int{r.passes(9, from("shop/a", "10.0.0.1")), r.passes(9, from("shop/a", "10.0.0.2")), r.passes(9, from("", "10.0.0.3"))}
		equal(t, got, want)
	}
}

func TestAnEntranceCoversWholeSegments(t *testing.T) {
	for _, c := range []struct {
		written, entrance string
		covered           bool
	}{
		{"/search", "/search", true},
		{"/search", "/search/advanced", true},
		{"/search/", "/search", true},
		{"/search", "/searches", false},
		{"/search", "/", false},
		{"/search", "", false},
		{"/", "/cart", true},
		{"/", "", false},
	} {
		l := rate("from", 0, time.Second)
		l.Entrance = c.written
		if refused := newRig(l).passes(1, func(x *caller) { x.rc.Entrance = c.entrance }) == 0; refused != c.covered {
			t.Errorf("%+v: refused is %v", c, refused)
		}
	}
}

func yielding(l spec.RateLimit) (reads, writes rig) {
	l.WhileBusy = "write"
	p := policyOf(l)
	p.Routes = []spec.Route{routeWith("write", rate("writes", 60, time.Second))}
	reads = rigFor(p)
	return reads, reads.on(p.Routes[0])
}

func TestReadsYieldWhileWritesAreAtTheRate(t *testing.T) {
	inFakeTime(t, func(t *testing.T) {
		reads, writes := yielding(rate("yield", 50, time.Second))
		equal(t, writes.passes(49), 49)
		equal(t, reads.passes(1000), 1000)
		equal(t, writes.passes(11), 11)
		refusedBy(t, reads.call(), "yield", 1100*ms)
		time.Sleep(900 * ms)
		equal(t, reads.passes(1), 0)
		time.Sleep(200 * ms)
		equal(t, reads.passes(1), 1)
	})
}

func TestRefusedWritesDoNotMakeTheirRouteBusy(t *testing.T) {
	inFakeTime(t, func(t *testing.T) {
		reads, writes := yielding(rate("yield", 61, time.Second))
		equal(t, writes.passes(1000), 60)
		equal(t, reads.passes(1), 1)
	})
}

func TestReadsYieldWhileWritesAreInFlight(t *testing.T) {
	inFakeTime(t, func(t *testing.T) {
		reads, writes := yielding(concurrent("yield", 2))
		slow := append(reads.startMany(3, lasting), writes.startMany(3, lasting)...)
		for _, c := range slow[:5] {
			equal(t, c.sentAfter, 0)
			refusedBy(t, reads.call(), "yield", 0)
			c.end()
		}
		equal(t, reads.passes(1), 1)
		slow[5].end()
	})
}
