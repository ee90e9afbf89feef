//go:build linux

package main

import (
	"slices"
	"strings"
	"testing"
)

func TestVerdicts(t *testing.T) {
	type byProxy map[string]float64
	for _, c := range []struct {
		measure, scenario string
		metric            metric
		values            byProxy
		want              verdict
	}{
		{"HTTP/1 CPU", get64, cpuPerCall, byProxy{fusebox: 9, haproxy: 10, nginx: 20}, met},
		{"HTTP/1 CPU", get64, cpuPerCall, byProxy{fusebox: 9.001, haproxy: 10, nginx: 20}, missed},
		{"HTTP/1 CPU", get64, cpuPerCall, byProxy{fusebox: 9.5, haproxy: 20, nginx: 10}, missed},
		{"HTTP/1 CPU", get64, cpuPerCall, byProxy{fusebox: 1, haproxy: 10}, notMeasured},
		{"The same", get64, cpuPerCall, byProxy{fusebox: 7, haproxy: 10, nginx: 10}, met},
		{"The same", get64, cpuPerCall, byProxy{fusebox: 8, haproxy: 10, nginx: 10}, missed},
		{"Allocations", allocations, allocationsPerCall, byProxy{fusebox: 0}, met},
		{"Allocations", allocations, allocationsPerCall, byProxy{fusebox: 1}, missed},
		{"Allocations", allocations, allocationsPerCall, byProxy{}, notMeasured},
		{"Added p99", fixedRate, addedP99, byProxy{fusebox: 40, haproxy: 40}, met},
		{"Added p99", fixedRate, addedP99, byProxy{fusebox: 41, haproxy: 40}, missed},
		{"Added p99", fixedRate, addedP99, byProxy{fusebox: -1, haproxy: -2}, missed},
		{"Added p99", fixedRate, addedP99, byProxy{fusebox: 1}, notMeasured},
		{"gRPC", unaryGRPC, cpuPerCall, byProxy{fusebox: 29, traefik: 30, haproxy: 5}, met},
		{"gRPC", unaryGRPC, cpuPerCall, byProxy{fusebox: 30, traefik: 30}, missed},
		{"Resident memory, idle", idle, resident, byProxy{fusebox: 12}, met},
		{"Resident memory, idle", idle, resident, byProxy{fusebox: 12.01}, missed},
		{"Resident memory, 64", get64, resident, byProxy{fusebox: 20}, met},
		{"Resident memory, 64", get64, resident, byProxy{fusebox: 20.01}, missed},
		{"Resident memory, 1,000", get1000, resident, byProxy{fusebox: 40}, met},
		{"Resident memory, 1,000", get1000, resident, byProxy{fusebox: 40.01}, missed},
		{"Memory growth", hugeBody, growth, byProxy{fusebox: 1}, met},
		{"Memory growth", hugeBody, growth, byProxy{fusebox: 1.01}, missed},
		{"Compressed", image, imageSize, byProxy{fusebox: 10}, met},
		{"Compressed", image, imageSize, byProxy{fusebox: 10.01}, missed},
	} {
		r := results{}
		for proxy, value := range c.values {
			r.add(c.scenario, proxy, measurements{c.metric: value})
		}
		all := targets(r)
		got := all[slices.IndexFunc(all, func(t target) bool { return strings.HasPrefix(t.measure, c.measure) })]
		if got.verdict != c.want || strings.Contains(got.measured, "NaN") || (got.measured == "") != (c.want == notMeasured) {
			t.Errorf("%s with %v: %s (%q), want %s", got.measure, c.values, got.verdict, got.measured, c.want)
		}
	}
}

func TestLimitsAreJudgedAgainstTheHeadline(t *testing.T) {
	for scenario, measure := range map[string]string{oneLimit: "with one rate limit", keyedLimit: "with a keyed rate limit"} {
		for _, c := range []struct {
			headline, limited float64
			want              verdict
		}{{10, 11, met}, {10, 11.01, missed}, {0, 11, notMeasured}, {10, 0, notMeasured}} {
			r := results{}
			for name, value := range map[string]float64{get64: c.headline, scenario: c.limited} {
				if value > 0 {
					r.add(name, fusebox, measurements{cpuPerCall: value})
				}
			}
			all := targets(r)
			got := all[slices.IndexFunc(all, func(t target) bool { return strings.HasSuffix(t.measure, measure) })]
			if got.verdict != c.want {
				t.Errorf("%s with %+v: %s", got.measure, c, got.verdict)
			}
		}
	}
}
