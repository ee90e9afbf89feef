package admin

import (
	"bufio"
	"cmp"
	"io"
	"maps"
	"runtime"
	"slices"

	"github.com/fusebox-operator/fusebox/proxy/internal/discovery/targets"
)

// writeMetrics copies each kind of statistic out of the table before it writes, so that a slow reader holds no lock.
func writeMetrics(w io.Writer, config *Config) {
	p, table := page{bufio.NewWriter(w)}, config.Table
	defer func() { _ = p.Flush() }()
	routes := labelled(table.Sums())
	writeCircuits(p, routes)
	writeCalls(p, routes)
	writeLatencies(p, routes)
	writeBulkheads(p, table.Bulkheads())
	writeLimits(p, table.Limits())
	writeOverloads(p, table.Overloads())
	writePolicies(p, table.Policies())
	if config.HasFeed {
		p.begin("fusebox_feed_connected", "gauge", "1 while the stream to the operator is up.").flag(noLabels, table.Connected())
		p.begin("fusebox_feed_connections_total", "counter", "Times that the stream to the operator has come up.").
			count(noLabels, table.Connections())
	}
	p.begin("fusebox_build_info", "gauge", "1, with the sidecar's version.").
		flag(labelsOf("version", config.Release, "goversion", runtime.Version()), true)
}

func writePolicies(p page, all []targets.PolicyStats) {
	slices.SortFunc(all, func(a, b targets.PolicyStats) int { return cmp.Compare(a.Name, b.Name) })
	m := p.begin("fusebox_policy_rejected", "gauge", "1 while the sidecar cannot use the newest rules that the operator sent for a policy.")
	for _, policy := range all {
		m.flag(policyLabels(policy.Name), policy.Rejected)
	}
	m = p.begin("fusebox_ejected_endpoints", "gauge", "Endpoints that ejection has taken out, or is probing.")
	for _, policy := range all {
		for _, target := range slices.Sorted(maps.Keys(policy.Ejected)) {
			m.count(policyLabels(policy.Name).with("target", target), uint64(policy.Ejected[target]))
		}
	}
}
