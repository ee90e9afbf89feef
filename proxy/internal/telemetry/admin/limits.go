package admin

import (
	"cmp"
	"maps"
	"slices"

	"github.com/fusebox-operator/fusebox/proxy/internal/discovery/targets"
	"github.com/fusebox-operator/fusebox/proxy/internal/filter/overload"
	"github.com/fusebox-operator/fusebox/proxy/internal/pipeline"
)

func writeBulkheads(p page, all []pipeline.BulkheadStats) {
	of := func(b pipeline.BulkheadStats) labels { return routeLabels(b.Policy, b.ID.Target(), b.ID.Route) }
	slices.SortFunc(all, func(a, b pipeline.BulkheadStats) int { return cmp.Compare(of(a).shared, of(b).shared) })
	m := p.begin("fusebox_bulkhead_calls", "gauge", "Calls that hold a permit, and calls that wait for one.")
	for _, b := range all {
		m.count(of(b).with("state", "running"), uint64(b.InFlight))
		m.count(of(b).with("state", "queued"), uint64(b.Queued))
	}
	m = p.begin("fusebox_bulkhead_limit", "gauge",
		"The permits that there are now, which under an adaptive limit may be fewer than maxConcurrent.")
	for _, b := range all {
		m.count(of(b), uint64(b.Limit))
	}
}

func writeLimits(p page, all []targets.LimitStats) {
	of := func(l targets.LimitStats) labels {
		return labelsOf("policy", l.Policy, "target", l.Target, "route", l.Route, "limit", l.Name)
	}
	slices.SortFunc(all, func(a, b targets.LimitStats) int { return cmp.Compare(of(a).shared, of(b).shared) })
	m := p.begin("fusebox_rate_limit_calls_total", "counter", "Calls that a limit passed, and calls that it refused.")
	for _, l := range all {
		m.count(of(l).with("outcome", "passed"), l.Passed)
		m.count(of(l).with("outcome", "refused"), l.Refused)
	}
	m = p.begin("fusebox_rate_limit_share", "gauge", "This pod's part of a limit, which is 1 unless its scope is Namespace.")
	for _, l := range all {
		m.value(of(l), l.Share)
	}
}

func writeOverloads(p page, all map[string]overload.Stats) {
	policies := slices.Sorted(maps.Keys(all))
	m := p.begin("fusebox_overload_in_flight", "gauge", "Inbound calls in flight.")
	for _, policy := range policies {
		m.count(policyLabels(policy), uint64(all[policy].InFlight))
	}
	m = p.begin("fusebox_overload_ceiling", "gauge",
		"The calls that latency or the node now let wait on the server, and 0 while neither bounds them.")
	for _, policy := range policies {
		m.count(policyLabels(policy), uint64(all[policy].Ceiling))
	}
	m = p.begin("fusebox_overload_shed_total", "counter", "Calls that were shed, by the threshold that was met.")
	for _, policy := range policies {
		for threshold, shed := range all[policy].Shed {
			m.count(policyLabels(policy).with("threshold", overload.Threshold(threshold).String()), shed)
		}
	}
}
