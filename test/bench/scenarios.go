//go:build linux

package main

import (
	"context"

	"github.com/fusebox-operator/fusebox/test/internal/load"
)

// The scenarios that a target or the chart refers to.
const (
	get64       = "get-64"
	get1000     = "get-1000"
	fixedRate   = "fixed-rate"
	unaryGRPC   = "grpc"
	oneLimit    = "limit"
	keyedLimit  = "limit-keyed"
	idle        = "idle"
	hugeBody    = "body-1g"
	allocations = "allocations"
	image       = "image"
)

type scenario struct {
	name, title string

	traffic load.Traffic
	grpc    bool
	// rules is the policy's spec but for its target, as YAML with no indentation. If empty, it is headlineRules.
	rules    string
	noPolicy bool
	// limit, if set, is added to the rules, and given to nginx too. The other peers skip the scenario.
	limit *rateLimit
	// measure takes the figures of one trial. If nil, it is (*trial).underLoad.
	measure func(*trial, context.Context) (measurements, error)

	// inspect, if set, takes the place of trials: it is a fact about Fusebox alone, found once.
	inspect func(context.Context) (measurements, error)
}

func (s scenario) String() string { return s.name }

var scenarios = []scenario{
	{name: "get-1", title: "Small GETs, 1 connection", traffic: load.Traffic{Callers: 1}},
	{name: get64, title: "Small GETs, 64 connections", traffic: load.Traffic{Callers: 64}},
	// These two are judged against get64, so they run next to it.
	{name: oneLimit, title: "One rate limit, 64 connections", traffic: load.Traffic{Callers: 64}, limit: &rateLimit{PerSecond: 1_000_000}},
	{
		name: keyedLimit, title: "A keyed rate limit, 100,000 keys in turn",
		traffic: load.Traffic{Callers: 64, Keys: 100_000}, limit: &rateLimit{PerSecond: 100, Keyed: true},
	},
	{name: get1000, title: "Small GETs, 1,000 connections", traffic: load.Traffic{Callers: 1000}},
	{name: fixedRate, title: "5,000 small GETs a second", traffic: load.Traffic{Callers: 64, Rate: 5000}},
	{name: "new-connection", title: "A new connection per request", traffic: load.Traffic{Callers: 16, Reconnect: true}},
	{name: "body-1m", title: "1 MiB each way, 4 connections", traffic: load.Traffic{Callers: 4, BodyBytes: 1 << 20}},
	{name: unaryGRPC, title: "Unary gRPC, 64 callers", traffic: load.Traffic{Callers: 64}, grpc: true},
	{name: "no-policy", title: "No policy, 64 connections", traffic: load.Traffic{Callers: 64}, noPolicy: true},
	{
		name: "open-circuit", title: "Open circuit, 64 connections",
		traffic: load.Traffic{Callers: 64, Refused: true}, rules: headlineRules + "breaker: {openFor: 10m}",
	},
	{name: "routes-64", title: "64 routes, the last matching", traffic: load.Traffic{Callers: 64}, rules: lastOfRoutes(64)},
	{
		name: "cache-hit", title: "A cache hit, 64 connections",
		traffic: load.Traffic{Callers: 64, Cached: true}, rules: headlineRules + "cache: {ttl: 10m}",
	},
	{
		name: "keys-100k", title: "100,000 breaker keys in turn",
		traffic: load.Traffic{Callers: 64, Keys: 100_000}, rules: headlineRules + "breaker: {key: {from: Header, name: X-Tenant}}",
	},
	{name: idle, title: "Idle", measure: (*trial).atRest},
	{name: hugeBody, title: "1 GiB each way", traffic: load.Traffic{Callers: 1, BodyBytes: 1 << 30}, measure: (*trial).duringOneCall},
	{name: allocations, inspect: countAllocations},
	{name: image, inspect: measureImage},
}

// includes reports whether a proxy is given what the scenario measures.
func (s scenario) includes(proxy string) bool {
	switch {
	case s.traffic.Cached:
		return proxy == fusebox
	case s.limit != nil:
		return proxy == fusebox || proxy == nginx
	}
	return true
}

func (s scenario) newRig() (load.Rig, error) {
	switch {
	case s.grpc:
		return load.NewGRPC()
	case s.traffic.Refused:
		return load.NewHTTPOutage()
	}
	return load.NewHTTP()
}
