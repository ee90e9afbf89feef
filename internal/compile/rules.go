package compile

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// policyRules differs from a route's in that the breaker and failures are there even when they are not written.
func (c *compiler) policyRules(in v1alpha1.Rules) spec.RuleSet {
	in.Failures = cmp.Or(in.Failures, &v1alpha1.Failures{})
	if !slices.Contains(in.Disable, string(spec.NameBreaker)) {
		in.Breaker = cmp.Or(in.Breaker, &v1alpha1.Breaker{})
	}
	return c.rules(&in)
}

func (c *compiler) rules(in *v1alpha1.Rules) spec.RuleSet {
	return spec.RuleSet{
		Override:   c.override(in.Override),
		Breaker:    c.breaker(in.Breaker),
		Failures:   c.failures(in.Failures),
		Timeout:    c.duration("timeout", in.Timeout, 0),
		Bulkhead:   c.bulkhead(in.Bulkhead),
		Retry:      c.retry(in.Retry),
		Fallback:   c.fallback(in.Fallback),
		Cache:      c.cache(in.Cache),
		Coalesce:   coalesce(in.Coalesce),
		Collapse:   c.collapse(in.Collapse),
		RateLimits: c.rateLimits(in.RateLimits),
	}
}

func (c *compiler) override(in *v1alpha1.Override) *spec.Override {
	if in == nil {
		return nil
	}
	out := &spec.Override{State: spec.OverrideState(in.State), Reason: in.Reason}
	if in.Until != "" {
		until, err := time.Parse(time.RFC3339, in.Until)
		if err != nil {
			c.fault("override.until", fmt.Sprintf("%q is not a time: write one such as 2030-01-01T06:00:00Z", in.Until))
		}
		out.Until = until.UTC()
	}
	return out
}

func (c *compiler) breaker(in *v1alpha1.Breaker) *spec.Breaker {
	if in == nil {
		return nil
	}
	out := &spec.Breaker{
		WindowCalls:    number(in.WindowCalls, 0),
		FailurePercent: number(in.FailurePercent, 50),
		SlowCalls: spec.SlowCalls{
			LongerThan: c.duration("breaker.slowCalls.longerThan", in.SlowCalls.LongerThan, 10*time.Second),
			Percent:    number(in.SlowCalls.Percent, 50),
		},
		FailureCount:        number(in.FailureCount, 0),
		ConsecutiveFailures: number(in.ConsecutiveFailures, 0),
		OpenFor:             c.duration("breaker.openFor", in.OpenFor, 5*time.Second),
		Probes:              number(in.Probes, 1),
		ProbeSuccessPercent: number(in.ProbeSuccessPercent, 100),
		Key:                 key(in.Key),
		Shared:              c.shared("breaker.scope", in.Scope),
	}
	out.MaxOpenFor = c.duration("breaker.maxOpenFor", in.MaxOpenFor, out.OpenFor.Std())

	window, minimumCalls := 10*time.Second, 20
	if in.WindowCalls != nil {
		window, minimumCalls = 0, min(minimumCalls, out.WindowCalls)
	}
	out.Window = c.duration("breaker.window", in.Window, window)
	out.MinimumCalls = number(in.MinimumCalls, minimumCalls)
	return out
}

func key(in *v1alpha1.Key) *spec.Key {
	if in == nil {
		return nil
	}
	return &spec.Key{From: spec.KeySource(in.From), Name: in.Name}
}
