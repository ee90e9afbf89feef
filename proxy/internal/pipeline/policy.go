package pipeline

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/fusebox-operator/fusebox/proxy/internal/discovery/identity"
	"github.com/fusebox-operator/fusebox/proxy/internal/filter/cache"
	"github.com/fusebox-operator/fusebox/proxy/internal/filter/overload"
	"github.com/fusebox-operator/fusebox/proxy/internal/filter/upstream"
	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/internal/telemetry/entrance"
	"github.com/fusebox-operator/fusebox/proxy/match"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// Common is what all of a sidecar's policies use.
type Common struct {
	Store *cache.Store
	// Entrances is nil where no inbound call is seen.
	Entrances *entrance.Registry
	Log       *slog.Logger
}

// EffectivePolicy is a policy's rules as they stand until it is edited or an override expires. It never changes,
// and all of the policy's targets build their pipelines from it.
type EffectivePolicy struct {
	Common
	policy  *spec.Policy
	matcher *match.Matcher
	// routes ends with the default route.
	routes []routeRules
	// shares is set if any route shares responses, and choosesUpstream if a call might not go to the address dialled, or anywhere.
	shares, choosesUpstream bool
	passive                 bool

	// era names the stored responses that are still good. Writes made while nothing was shared evicted none.
	era                    uint64
	bulkheadFull, timedOut *protocol.Message
	// guard is nil unless the policy has overload. Each effective policy hands it on to the next.
	guard *overload.Shedder
	// A filter that panics on every call must not fill the node's disk.
	panics rate.Sometimes
}

// routeRules is what is enforced on one route, after inheritance, mode and override.
type routeRules struct {
	spec.RuleSet
	written     *spec.Route
	name, scope string
	// keptBreaker is the breaker whose circuits are kept, which under Bypass is not the same as enforced.
	keptBreaker *spec.Breaker
	// Routes that inherit a bulkhead or a fallback Service share its pool, under the default route's name.
	bulkheadOwner, fallbackOwner string
	idempotent                   *bool
	streaming, ejects, bypassed  bool
	need                         identity.Need
	// passive is set where no call may be changed.
	passive           bool
	budget, slowAfter time.Duration
	upstream          *upstream.Filter
}

func (r *routeRules) overridden(state spec.OverrideState) bool {
	return r.Override != nil && r.Override.State == state
}

var eras atomic.Uint64

// NewEffectivePolicy works out a valid policy's rules at a moment. before is the effective policy that it replaces, or nil.
// The last of a policy's blueprints must be closed.
func NewEffectivePolicy(policy *spec.Policy, now time.Time, before *EffectivePolicy, common Common) *EffectivePolicy {
	override := policy.OverrideAt(now)
	b := &EffectivePolicy{
		Common: common, policy: policy, panics: rate.Sometimes{Interval: time.Second},
		passive:      policy.Observe || override != nil && override.State == spec.Bypass,
		bulkheadFull: protocol.NewMessage(protocol.BulkheadFull, policy.Name, "", "too many calls are under way"),
		timedOut:     protocol.NewMessage(protocol.Timeout, policy.Name, "", "no response came in time"),
	}
	if b.era = eras.Add(1); before != nil && before.shares {
		b.era = before.era
	}
	b.takeGuard(before)
	if len(policy.Routes) > 0 {
		b.matcher = match.NewMatcher(policy.Routes)
	}
	faults := protocol.FaultMessages(policy.Name)
	faults[protocol.ErrPending] = b.timedOut
	for _, written := range append(slices.Clone(policy.Routes), spec.Route{Name: spec.DefaultRoute}) {
		rules := policy.RulesOf(&written, now)
		b.shares = b.shares || rules.Cache != nil || rules.Coalesce != nil || rules.Fallback != nil && rules.Fallback.Stale != nil
		r := b.enforce(&written, rules)
		r.setClocks(policy, faults)
		r.need = b.need(&r)
		b.choosesUpstream = b.choosesUpstream || !r.passive && (r.ejects || r.overridden(spec.ForceOpen))
		b.routes = append(b.routes, r)
	}
	return b
}

func (b *EffectivePolicy) enforce(written *spec.Route, rules spec.RuleSet) routeRules {
	r := routeRules{
		RuleSet: rules, written: written, name: written.Name, scope: fmt.Sprint(b.era, " ", written.Name),
		keptBreaker: rules.Breaker, bulkheadOwner: spec.DefaultRoute, fallbackOwner: spec.DefaultRoute,
		idempotent: written.Idempotent, streaming: written.Streaming,
		ejects: b.policy.Ejection != nil && !slices.Contains(written.Disable, spec.NameEjection),
	}
	if written.Bulkhead != nil {
		r.bulkheadOwner = written.Name
	}
	if written.Fallback != nil {
		r.fallbackOwner = written.Name
	}
	switch {
	case r.overridden(spec.Bypass):
		r.RuleSet, r.ejects, r.passive, r.bypassed = spec.RuleSet{Failures: rules.Failures}, false, true, true
	case b.policy.Observe:
		// Only the rules that can decide without acting.
		r.RuleSet = spec.RuleSet{Override: rules.Override, Breaker: rules.Breaker, Failures: rules.Failures, Timeout: rules.Timeout}
		r.ejects, r.passive = false, true
		if full := rules.Bulkhead; full != nil { // Queueing would be a change, so the queue's places become permits.
			r.Bulkhead = &spec.Bulkhead{MaxConcurrent: full.MaxConcurrent + full.MaxQueued, MaxWait: full.MaxWait, Adaptive: full.Adaptive}
		}
	}
	return r
}

func (r *routeRules) setClocks(policy *spec.Policy, faults map[error]*protocol.Message) {
	r.budget, r.slowAfter = cmp.Or(r.Timeout.Std(), protocol.Forever), protocol.Forever
	if r.Breaker != nil && r.Breaker.SlowCalls.Percent > 0 {
		r.slowAfter = r.Breaker.SlowCalls.LongerThan.Std()
	}
	r.upstream = &upstream.Filter{Passive: r.passive, ConnectTimeout: policy.ConnectTimeout.Std(), Failures: *r.Failures, Answers: faults}
	if r.streaming {
		r.budget, r.slowAfter, r.upstream.Failures.AbandonedAfter = protocol.Forever, protocol.Forever, 0
	}
}

func (b *EffectivePolicy) route(name string) *routeRules {
	if i := slices.IndexFunc(b.routes, func(r routeRules) bool { return r.name == name }); i >= 0 {
		return &b.routes[i]
	}
	return nil
}

// HasGlobalRules reports whether any rule has scope: Namespace.
func (b *EffectivePolicy) HasGlobalRules() bool {
	return slices.ContainsFunc(b.routes, func(r routeRules) bool {
		limits := slices.Concat(b.policy.LimitsOf(r.written))
		return r.sharesTrips() || slices.ContainsFunc(limits, func(limit spec.RateLimit) bool { return limit.Shared })
	})
}

func (r *routeRules) sharesTrips() bool { return r.keptBreaker != nil && r.keptBreaker.Shared }
