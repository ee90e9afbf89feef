package validate

import (
	"fmt"
	"slices"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// timeouts returns the longest timeout of the routes on which a block holds, and whether all of them, or any, have one.
func (p place) timeouts(use uses) (longest spec.Duration, all, some bool) {
	all = true
	for _, route := range p.routesThat(use) {
		timeout := p.policy.RulesOf(route, p.now).Timeout
		timed := timeout > 0 && !route.Streaming
		longest, all, some = max(longest, timeout), all && timed, some || timed
	}
	return longest, all, some
}

// warnIfCut is for a wait that timeout ends first, wherever its block holds.
func (p place) warnIfCut(field string, wait spec.Duration, use uses) {
	if timeout, all, some := p.timeouts(use); all && some && wait > timeout {
		p.warn(UnreachableThreshold, field, "no call waits %s, because timeout ends it after %s: lower this, or raise timeout", wait, timeout)
	}
}

func (p place) checkBreaker() {
	if p.written.Breaker == nil {
		return
	}
	breaker := p.own.Breaker
	use := func(_ *spec.Route, rules spec.RuleSet) bool { return rules.Breaker == breaker }
	if p.written.Breaker.SlowCalls.LongerThan != "" && breaker.SlowCalls.Percent > 0 {
		p.warnIfCut("breaker.slowCalls.longerThan", breaker.SlowCalls.LongerThan, use)
	}
	if p.isRoute() && p.routes[0].Streaming && breaker.FailurePercent+breaker.FailureCount+breaker.ConsecutiveFailures == 0 {
		p.warn(UnreachableThreshold, "breaker", "its only trip rule is slowCalls, and a streaming route's calls are never slow: turn another on")
	}
	if p.written.Breaker.MinimumCalls == nil || breaker.Window == 0 || breaker.Shared {
		return
	}
	most, name := 0, ""
	for _, route := range p.routesThat(use) {
		calls, limit := admitted(p.policy.RulesOf(route, p.now).RateLimits, breaker.Window)
		if limit == "" {
			return
		}
		if calls > most {
			most, name = calls, limit
		}
	}
	if name != "" && most < breaker.MinimumCalls {
		p.warn(UnreachableThreshold, "breaker.minimumCalls", "rate limit %s admits at most %d calls in the window of %s: lower minimumCalls, or lengthen window",
			name, most, breaker.Window)
	}
}

// admitted returns the tightest of the limits that count every call, and how many it lets through in a window.
func admitted(limits []spec.RateLimit, window spec.Duration) (most int, name string) {
	for _, limit := range limits {
		if limit.Concurrent || limit.Count == 0 || limit.Key != nil || limit.Callers != nil || limit.OtherCallers || limit.WhileBusy+limit.Entrance != "" {
			continue
		}
		calls := max(1, limit.Burst) + int(float64(limit.Count)*float64(window)/float64(limit.Per))
		if name == "" || calls < most {
			most, name = calls, limit.Name
		}
	}
	return most, name
}

func (p place) checkFailures() {
	written, own := p.written.Failures, p.own.Failures
	if written == nil {
		return
	}
	const ignored = "%s covers it, and that list wins: take it out of one of them"
	for i, statuses := range own.HTTPStatuses {
		counted := len(written.HTTPStatuses) == 0
		for status := statuses.From; status <= statuses.To; status++ {
			counted = counted || !spec.HasStatus(own.IgnoredHTTPStatuses, status)
		}
		if !counted {
			p.warn(NoEffect, fmt.Sprintf("failures.httpStatuses[%d]", i), ignored, "ignoredHTTPStatuses")
		}
	}
	for i, code := range written.GRPCCodes {
		if slices.Contains(written.IgnoredGRPCCodes, code) {
			p.warn(NoEffect, fmt.Sprintf("failures.grpcCodes[%d]", i), ignored, "ignoredGRPCCodes")
		}
	}
}

func (p place) checkBulkhead() {
	bulkhead := p.own.Bulkhead
	if bulkhead == nil {
		return
	}
	switch {
	case p.written.Bulkhead.MaxWait == "":
	case bulkhead.MaxQueued == 0:
		p.warn(NoEffect, "bulkhead.maxWait", "maxQueued is 0, so no call waits: raise maxQueued, or remove maxWait")
	default:
		p.warnIfCut("bulkhead.maxWait", bulkhead.MaxWait, func(_ *spec.Route, rules spec.RuleSet) bool { return rules.Bulkhead == bulkhead })
	}
	if bulkhead.Adaptive != nil && bulkhead.Adaptive.MinConcurrent == bulkhead.MaxConcurrent {
		p.warn(NoEffect, "bulkhead.adaptive", "minConcurrent is %d, as maxConcurrent is, so the limit can never fall: lower it", bulkhead.MaxConcurrent)
	}
}

func (p place) checkRetry() {
	retry := p.own.Retry
	if retry == nil {
		return
	}
	timeout, all, some := p.timeouts(func(_ *spec.Route, rules spec.RuleSet) bool { return rules.Retry == retry })
	switch {
	case retry.MaxAttempts == 1:
		p.warn(NoEffect, "retry.maxAttempts", "it includes the first attempt, so 1 never retries: raise it, or remove retry")
	case !all || !some:
	case retry.PerTryTimeout >= timeout:
		p.warn(UnreachableThreshold, "retry.perTryTimeout", "timeout covers all attempts, and at %s leaves no time for a second: lower this, or raise timeout", timeout)
	case retry.PerTryTimeout == 0 && retry.Backoff/2 >= timeout:
		p.warn(UnreachableThreshold, "retry.backoff", "the pause is at least half of %s, and timeout ends the call after %s: lower backoff, or raise timeout",
			retry.Backoff, timeout)
	}
}

// checkWaits covers the other rules that depend on timeout.
func (p place) checkWaits() {
	for i, limit := range p.written.RateLimits {
		if limit.Queue != nil && limit.Queue.MaxWait != "" {
			p.warnIfCut(fmt.Sprintf("rateLimits[%d].queue.maxWait", i), p.own.RateLimits[i].MaxWait, func(route *spec.Route, _ spec.RuleSet) bool {
				return p.isRoute() || !route.Disables(spec.NameRateLimits)
			})
		}
	}
	if collapse := p.own.Collapse; collapse != nil {
		p.warnIfCut("collapse.window", collapse.Window, func(_ *spec.Route, rules spec.RuleSet) bool { return rules.Collapse == collapse })
	}
	if fallback := p.own.Fallback; fallback != nil && slices.Equal(fallback.When, []spec.FallbackTrigger{spec.TimedOut}) {
		if _, _, some := p.timeouts(func(_ *spec.Route, rules spec.RuleSet) bool { return rules.Fallback == fallback }); !some {
			p.warn(UnreachableThreshold, "fallback.when", "it answers only after a Timeout, and its calls have no timeout: set one, or add Failure or Refused")
		}
	}
}
