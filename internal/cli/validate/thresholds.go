package validate

import (
	"fmt"
	"slices"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// timeouts returns the longest timeout of the routes on which a block holds, and whether all of them, or any, have one.
func (b block) timeouts(use routeFilter) (longest spec.Duration, all, some bool) {
	all = true
	for _, route := range b.routesThat(use) {
		timeout := b.policy.RulesOf(route, b.now).Timeout
		timed := timeout > 0 && !route.Streaming
		longest, all, some = max(longest, timeout), all && timed, some || timed
	}
	return longest, all, some
}

// warnIfPastTimeout is for a wait that timeout ends first, wherever its block holds.
func (b block) warnIfPastTimeout(field string, wait spec.Duration, use routeFilter) {
	if timeout, all, some := b.timeouts(use); all && some && wait > timeout {
		b.warn(UnreachableThreshold, field,
			"no call waits %s, because timeout ends it after %s: lower this, or raise timeout", wait, timeout)
	}
}

func (b block) checkBreaker() {
	if b.written.Breaker == nil {
		return
	}
	breaker := b.own.Breaker
	use := func(_ *spec.Route, rules spec.RuleSet) bool { return rules.Breaker == breaker }
	if b.written.Breaker.SlowCalls.LongerThan != "" && breaker.SlowCalls.Percent > 0 {
		b.warnIfPastTimeout("breaker.slowCalls.longerThan", breaker.SlowCalls.LongerThan, use)
	}
	if b.isRoute() && b.routes[0].Streaming && breaker.FailurePercent+breaker.FailureCount+breaker.ConsecutiveFailures == 0 {
		b.warn(UnreachableThreshold, "breaker",
			"its only trip rule is slowCalls, and a streaming route's calls are never slow: turn another on")
	}
	if b.written.Breaker.MinimumCalls == nil || breaker.Window == 0 || breaker.Shared {
		return
	}
	most, name := 0, ""
	for _, route := range b.routesThat(use) {
		calls, limit := admitted(b.policy.RulesOf(route, b.now).RateLimits, breaker.Window)
		if limit == "" {
			return
		}
		if calls > most {
			most, name = calls, limit
		}
	}
	if name != "" && most < breaker.MinimumCalls {
		b.warn(UnreachableThreshold, "breaker.minimumCalls",
			"rate limit %s admits at most %d calls in the window of %s: lower minimumCalls, or lengthen window",
			name, most, breaker.Window)
	}
}

// admitted returns the tightest of the limits that count every call, and how many it lets through in a window.
func admitted(limits []spec.RateLimit, window spec.Duration) (most int, name string) {
	for _, limit := range limits {
		isRate := !limit.Concurrent && limit.Count > 0
		byCaller := limit.Callers != nil || limit.OtherCallers
		countsEveryCall := limit.Key == nil && !byCaller && limit.WhileBusy == "" && limit.Entrance == ""
		if !isRate || !countsEveryCall {
			continue
		}
		calls := max(1, limit.Burst) + int(float64(limit.Count)*float64(window)/float64(limit.Per))
		if name == "" || calls < most {
			most, name = calls, limit.Name
		}
	}
	return most, name
}

func (b block) checkFailures() {
	written, own := b.written.Failures, b.own.Failures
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
			b.warn(NoEffect, fmt.Sprintf("failures.httpStatuses[%d]", i), ignored, "ignoredHTTPStatuses")
		}
	}
	for i, code := range written.GRPCCodes {
		if slices.Contains(written.IgnoredGRPCCodes, code) {
			b.warn(NoEffect, fmt.Sprintf("failures.grpcCodes[%d]", i), ignored, "ignoredGRPCCodes")
		}
	}
}

func (b block) checkBulkhead() {
	bulkhead := b.own.Bulkhead
	if bulkhead == nil {
		return
	}
	switch {
	case b.written.Bulkhead.MaxWait == "":
	case bulkhead.MaxQueued == 0:
		b.warn(NoEffect, "bulkhead.maxWait", "maxQueued is 0, so no call waits: raise maxQueued, or remove maxWait")
	default:
		b.warnIfPastTimeout("bulkhead.maxWait", bulkhead.MaxWait, func(_ *spec.Route, rules spec.RuleSet) bool { return rules.Bulkhead == bulkhead })
	}
	if bulkhead.Adaptive != nil && bulkhead.Adaptive.MinConcurrent == bulkhead.MaxConcurrent {
		b.warn(NoEffect, "bulkhead.adaptive",
			"minConcurrent is %d, as maxConcurrent is, so the limit can never fall: lower it", bulkhead.MaxConcurrent)
	}
}

func (b block) checkRetry() {
	retry := b.own.Retry
	if retry == nil {
		return
	}
	timeout, all, some := b.timeouts(func(_ *spec.Route, rules spec.RuleSet) bool { return rules.Retry == retry })
	switch {
	case retry.MaxAttempts == 1:
		b.warn(NoEffect, "retry.maxAttempts", "it includes the first attempt, so 1 never retries: raise it, or remove retry")
	case !all || !some:
	case retry.PerTryTimeout >= timeout:
		b.warn(UnreachableThreshold, "retry.perTryTimeout",
			"timeout covers all attempts, and at %s leaves no time for a second: lower this, or raise timeout", timeout)
	case retry.PerTryTimeout == 0 && retry.Backoff/2 >= timeout:
		b.warn(UnreachableThreshold, "retry.backoff",
			"the pause is at least half of %s, and timeout ends the call after %s: lower backoff, or raise timeout",
			retry.Backoff, timeout)
	}
}

// checkWaits covers the other rules that depend on timeout.
func (b block) checkWaits() {
	for i, limit := range b.written.RateLimits {
		if limit.Queue != nil && limit.Queue.MaxWait != "" {
			b.warnIfPastTimeout(fmt.Sprintf("rateLimits[%d].queue.maxWait", i), b.own.RateLimits[i].MaxWait, func(route *spec.Route, _ spec.RuleSet) bool {
				return b.isRoute() || !route.Disables(spec.NameRateLimits)
			})
		}
	}
	if collapse := b.own.Collapse; collapse != nil {
		b.warnIfPastTimeout("collapse.window", collapse.Window, func(_ *spec.Route, rules spec.RuleSet) bool { return rules.Collapse == collapse })
	}
	if fallback := b.own.Fallback; fallback != nil && slices.Equal(fallback.When, []spec.FallbackTrigger{spec.TimedOut}) {
		if _, _, some := b.timeouts(func(_ *spec.Route, rules spec.RuleSet) bool { return rules.Fallback == fallback }); !some {
			b.warn(UnreachableThreshold, "fallback.when",
				"it answers only after a Timeout, and its calls have no timeout: set one, or add Failure or Refused")
		}
	}
}
