package hystrix

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// Circuit is one route to one target, which Hystrix calls a command. Its counts are plain sums over its hosts.
type Circuit struct {
	Policy        *spec.Policy
	Target, Route string
	// Hosts is how many pods have it, and Open how many of those have it open or half-open.
	Hosts, Open int
	// Outcomes, Fallbacks and Latency cover spec.StatsWindow.
	Outcomes  spec.ByOutcome
	Fallbacks uint64
	Latency   spec.Histogram
	// MaxInFlight is the highest InFlight that was seen in the window. It may be left out.
	InFlight, MaxInFlight uint64
}

func (c Circuit) encode(to *json.Encoder, now time.Time) error {
	// The dashboard divides the error percentage and the latencies by the hosts, as it expects Turbine's sums.
	hosts, outcomes := max(1, c.Hosts), &c.Outcomes
	rejected := outcomes[spec.OutcomeBulkheadFull] + outcomes[spec.OutcomeRateLimited] + outcomes[spec.OutcomeOverloaded]
	errors := outcomes[spec.OutcomeFailure] + outcomes[spec.OutcomeTimeout] + rejected
	requests, unserved := errors+outcomes[spec.OutcomeSuccess], errors+outcomes[spec.OutcomeCircuitOpen]
	unanswered := unserved - min(unserved, c.Fallbacks)
	mean, spread := milliseconds(c.Latency.Mean())*int64(hosts), percentilesOf(&c.Latency, hosts)
	rules := c.Policy.RulesOf(written(c.Policy, c.Route), now)
	event := command{
		header:     newHeader("HystrixCommand", name(c.Policy.Name, c.Target, c.Route), hosts, now),
		properties: propertiesOf(c.Policy, &rules),
		Group:      plain(c.Policy.Name),
		Open:       openness(c.Open, hosts),

		ErrorPercentage: errors * 100 / max(1, requests) * uint64(hosts), Errors: errors, Requests: requests,
		Success: outcomes[spec.OutcomeSuccess], Failure: outcomes[spec.OutcomeFailure], Timeout: outcomes[spec.OutcomeTimeout],
		ShortCircuited: outcomes[spec.OutcomeCircuitOpen], SemaphoreRejected: rejected,
		BadRequests: outcomes[spec.OutcomeIgnored] + outcomes[spec.OutcomeDenied], FromCache: outcomes[spec.OutcomeShared],
		FallbackSuccess: c.Fallbacks, ExceptionsThrown: unanswered,
		Concurrent: c.InFlight, MaxConcurrent: max(c.InFlight, c.MaxInFlight),
		ExecuteMean: mean, Execute: spread, TotalMean: mean, Total: spread,
	}
	if rules.Fallback != nil {
		event.FallbackFailure = unanswered
	} else {
		event.FallbackMissing = unanswered
	}
	event.ThreadPool = name(c.Policy.Name, c.Target, cmp.Or(BulkheadOwner(c.Policy, c.Route), c.Route))
	return to.Encode(&event)
}

// openness has the forms that the dashboard draws in green, in red, and as two counts.
func openness(open, hosts int) json.RawMessage {
	switch {
	case open == 0 || hosts == 1:
		return fmt.Append(nil, open > 0)
	case open >= hosts:
		return fmt.Append(nil, hosts)
	}
	return fmt.Appendf(nil, `{"true":%d,"false":%d}`, open, hosts-open)
}

func percentilesOf(latency *spec.Histogram, hosts int) percentiles {
	at := func(percent float64) int64 { return milliseconds(latency.Percentile(percent)) * int64(hosts) }
	return percentiles{at(0), at(25), at(50), at(75), at(90), at(95), at(99), at(99.5), at(100)}
}

func propertiesOf(policy *spec.Policy, rules *spec.RuleSet) properties {
	timeout := milliseconds(rules.Timeout.Std())
	p := properties{
		Strategy: "SEMAPHORE", Window: milliseconds(spec.StatsWindow), RequestCache: rules.Cache != nil || rules.Coalesce != nil,
		Timeout: timeout, ThreadTimeout: timeout, InterruptOnTimeout: timeout > 0,
	}
	if b := rules.Breaker; b != nil {
		p.Enabled, p.VolumeThreshold, p.ErrorThreshold, p.SleepWindow = true, b.MinimumCalls, b.FailurePercent, milliseconds(b.OpenFor.Std())
	}
	// Hystrix's forced-closed breaker also judges calls and refuses none.
	p.ForceOpen = !policy.Observe && rules.Override != nil && rules.Override.State == spec.ForceOpen
	p.ForceClosed = !p.ForceOpen && (policy.Observe || rules.Override != nil)
	if rules.Bulkhead != nil {
		p.MaxConcurrent = rules.Bulkhead.MaxConcurrent
	}
	if rules.Fallback != nil && rules.Fallback.Service != nil {
		p.FallbackMaxConcurrent = rules.Fallback.Service.MaxConcurrent
	}
	return p
}

func milliseconds(d time.Duration) int64 { return d.Round(time.Millisecond).Milliseconds() }
