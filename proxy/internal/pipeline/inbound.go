package pipeline

import (
	"slices"

	"github.com/fusebox-operator/fusebox/proxy/internal/discovery/identity"
	"github.com/fusebox-operator/fusebox/proxy/internal/filter"
	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// ServeFrom judges an inbound call. If the target has been retired it may do nothing, and then reports false.
func (t *Target) ServeFrom(x protocol.Exchange, client *identity.Client) (judged bool) {
	return t.current.Load().serve(x, client)
}

// Server reports whether the policy is enforced at the server.
func (t *Target) Server() bool { return t.current.Load().policy.Server }

// HasAccessList reports whether an access rule is enforced.
func (t *Target) HasAccessList() bool { return t.current.Load().guarded() }

// Denies reports whether a client's calls would now be denied. If patient, it waits to learn who a new one is.
func (t *Target) Denies(client *identity.Client, patient bool) bool {
	b, need := t.current.Load(), identity.Nothing
	if !b.guarded() {
		return false
	}
	if patient {
		need = b.accessNeed()
	}
	return !filter.Admits(b.policy.Access, client.Origin(need))
}

func (b *EffectivePolicy) guarded() bool { return b.policy.Access != nil && !b.policy.Observe }

func (b *EffectivePolicy) accessNeed() identity.Need {
	if b.policy.Access.Deny {
		return identity.Answer
	}
	return identity.Name
}

// need says how much a route's rules depend on knowing the caller.
func (b *EffectivePolicy) need(r *routeRules) identity.Need {
	if b.guarded() {
		return b.accessNeed()
	}
	byCaller := func(key *spec.Key) bool { return key != nil && key.From == spec.FromCaller }
	limitsByCaller := slices.ContainsFunc(slices.Concat(b.policy.LimitsOf(r.written)), func(limit spec.RateLimit) bool {
		return len(limit.Callers) > 0 || limit.OtherCallers || byCaller(limit.Key)
	})
	if !r.passive && (limitsByCaller || r.Breaker != nil && byCaller(r.Breaker.Key)) {
		return identity.Hint
	}
	return identity.Nothing
}
