//go:build linux

package main

import (
	"fmt"
	"math"
)

type verdict string

const (
	met         verdict = "met"
	missed      verdict = "missed"
	notMeasured verdict = "not measured"
)

// target is a performance goal, with what was measured.
type target struct {
	measure, goal, measured string
	verdict                 verdict
}

func atMost(value, limit float64) verdict { return decide(value, limit, value <= limit) }
func below(value, limit float64) verdict  { return decide(value, limit, value < limit) }

func decide(value, limit float64, holds bool) verdict {
	switch {
	case math.IsNaN(value) || math.IsNaN(limit):
		return notMeasured
	case holds:
		return met
	}
	return missed
}

// targets judges the medians, before any rounding.
func targets(r results) []target {
	capped := func(measure, scenario string, m metric, limit float64) target {
		value := r.median(scenario, fusebox, m)
		goal := metric{unit: m.unit}.format(limit)
		if limit > 0 {
			goal = "at most " + goal
		}
		return target{measure, goal, m.format(value), atMost(value, limit)}
	}
	cpu := func(scenario, proxy string) float64 { return r.median(scenario, proxy, cpuPerCall) }
	nearHeadline := func(measure, scenario string) target {
		ratio := cpu(scenario, fusebox) / cpu(get64, fusebox)
		measured := fmt.Sprintf("%.3f (%s against %s)", ratio, cpuPerCall.format(cpu(scenario, fusebox)),
			cpuPerCall.format(cpu(get64, fusebox)))
		return target{measure, "at most 1.10 of the headline's", measured, atMost(ratio, 1.10)}
	}

	ours, cheaper := cpu(get64, fusebox), min(cpu(get64, haproxy), cpu(get64, nginx))
	httpCPU := fmt.Sprintf("%.3f (%s against %s)", ours/cheaper, cpuPerCall.format(ours), cpuPerCall.format(cheaper))

	ourTail, theirTail := r.median(fixedRate, fusebox, addedP99), r.median(fixedRate, haproxy, addedP99)
	tails := addedP99.format(ourTail) + " against " + addedP99.format(theirTail)

	grpcCPU := fmt.Sprintf("%.2f of Traefik's", cpu(unaryGRPC, fusebox)/cpu(unaryGRPC, traefik))
	if ratio := cpu(unaryGRPC, fusebox) / cpu(unaryGRPC, haproxy); !math.IsNaN(ratio) {
		grpcCPU += fmt.Sprintf(", %.2f of HAProxy's", ratio)
	}

	all := []target{
		{"HTTP/1 CPU per request, 64 connections", "at most 0.90 of the cheaper of HAProxy and nginx", httpCPU, atMost(ours/cheaper, 0.90)},
		{"The same, stretch goal", "at most 0.70", httpCPU, atMost(ours/cheaper, 0.70)},
		nearHeadline("CPU per request with one rate limit", oneLimit),
		nearHeadline("CPU per request with a keyed rate limit", keyedLimit),
		capped("Allocations per HTTP/1 request", allocations, allocationsPerCall, 0),
		{"Added p99 at a fixed rate", "no more than HAProxy's", tails, atMost(ourTail, theirTail)},
		{"gRPC CPU per call", "below Traefik's", grpcCPU, below(cpu(unaryGRPC, fusebox), cpu(unaryGRPC, traefik))},
		capped("Resident memory, idle", idle, resident, 12),
		capped("Resident memory, 64 busy connections", get64, resident, 20),
		capped("Resident memory, 1,000 busy connections", get1000, resident, 40),
		capped("Memory growth during a 1 GiB body", hugeBody, growth, 1),
		capped("Compressed sidecar image", image, imageSize, 10),
	}
	for i := range all {
		if all[i].verdict == notMeasured {
			all[i].measured = ""
		}
	}
	return all
}
