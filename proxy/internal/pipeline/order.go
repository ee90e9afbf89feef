package pipeline

import (
	"strings"

	"github.com/fusebox-operator/fusebox/proxy/internal/filter"
	"github.com/fusebox-operator/fusebox/proxy/internal/filter/breaker"
	"github.com/fusebox-operator/fusebox/proxy/internal/filter/bulkhead"
	"github.com/fusebox-operator/fusebox/proxy/internal/filter/cache"
	"github.com/fusebox-operator/fusebox/proxy/internal/filter/collapse"
	"github.com/fusebox-operator/fusebox/proxy/internal/filter/ejection"
	"github.com/fusebox-operator/fusebox/proxy/internal/filter/fallback"
	"github.com/fusebox-operator/fusebox/proxy/internal/filter/overload"
	"github.com/fusebox-operator/fusebox/proxy/internal/filter/retry"
	"github.com/fusebox-operator/fusebox/proxy/internal/telemetry/counters"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// chain builds one route's filters, from the last to the first. A rule that is not set has none.
func (b *EffectivePolicy) chain(r *routeRules, kept *routeState, pools *ServiceState) filter.Filter {
	var next filter.Filter = r.upstream
	if pool := pools.endpoints(); r.ejects && pool != nil {
		// After retry, so that each attempt chooses again.
		next = &ejection.Filter{Pool: pool, Next: next}
	}
	if r.Retry != nil {
		// After the breaker and the bulkhead, so that a call is one outcome and one permit however often it is sent.
		next = &retry.Filter{Rules: r.Retry, Budget: &pools.retries, Idempotent: r.idempotent, Streaming: r.streaming, Next: next}
	}
	if r.Bulkhead != nil {
		// After the breaker, so that calls to an open circuit do not queue.
		next = &bulkhead.Filter{
			Pool: pools.bulkhead(r), Full: b.bulkheadFull,
			CountRejections: r.Failures.BulkheadRejections, Streaming: r.streaming, Next: next,
		}
	}
	if r.Breaker != nil {
		next = &breaker.Filter{
			Breakers: kept.family, Rules: r.Breaker,
			ForcedClosed: r.overridden(spec.ForceClosed), Observing: r.passive, Next: next,
		}
	}
	// These two, like the cache, come before the breaker, which should count only calls that the target saw.
	if r.Coalesce != nil {
		next = cache.NewCoalesce(b.Store, *r.Coalesce, b.timedOut, next)
	}
	if r.Collapse != nil {
		next = collapse.New(*r.Collapse, b.policy.Name, b.timedOut, next)
	}
	if !r.bypassed {
		// Before those two, so that each caller spends a token of its own, and after the cache, whose hits cost the target nothing.
		next = limited(r, kept, pools, next)
	}
	if r.Cache != nil {
		next = cache.NewCache(b.Store, r.scope, *r.Cache, next)
	}
	if b.shares {
		// On every route, since a write need not take the route of the reads that it outdates.
		next = cache.NewEvictor(b.Store, next)
	}
	if r.overridden(spec.ForceOpen) {
		next = filter.NewForcedOpen(b.policy.Name, r.Override)
	}
	if b.guard != nil && !r.bypassed {
		// Before all that costs anything, since shedding must be the cheapest thing that an overloaded pod does.
		next = b.guard.Filter(overload.Config{Policy: b.policy.Name, Streaming: r.streaming, Observing: r.passive}, next)
	}
	if r.Fallback != nil {
		next = fallback.New(b.fallbackConfig(r, pools), next)
	}
	if rules := b.policy.Access; rules != nil {
		// Before every other rule, so that a denied call spends nothing and no fallback answers it.
		next = filter.NewAccess(rules, b.policy.Name, next)
	}
	next = &counters.Filter{Counters: &kept.counters, Next: next}
	return &filter.Timeout{Timeout: r.budget, SlowAfter: r.slowAfter, Next: next}
}

func (b *EffectivePolicy) fallbackConfig(r *routeRules, pools *ServiceState) fallback.Config {
	config := fallback.Config{
		Rules: *r.Fallback, Inherited: r.Fallback == b.policy.Fallback, Idempotent: r.idempotent,
		Slots: pools.slots(r), Upstream: r.upstream, Timeout: r.budget, Policy: b.policy.Name,
	}
	// At the server, a call to the pod's own Service would come back to this rule, and go round until maxConcurrent is spent.
	if _, own, _ := strings.Cut(pools.service, "/"); b.policy.Server && r.Fallback.Service != nil && r.Fallback.Service.Name == own {
		config.Rules.Service = nil
	}
	if r.Fallback.Stale != nil {
		config.Stale = cache.NewStale(b.Store, r.scope, *r.Fallback.Stale)
	}
	return config
}

func limited(r *routeRules, kept *routeState, pools *ServiceState, next filter.Filter) filter.Filter {
	limits := pools.limits.Filter(r.written, r.passive, next)
	if limits == next || r.Breaker == nil || r.overridden(spec.ForceClosed) {
		return limits
	}
	// Calls to an open circuit spend no token, and a call that a limit refuses has taken no probe's slot.
	return &breaker.Precheck{Breakers: kept.family, Rules: r.Breaker, Next: limits}
}
