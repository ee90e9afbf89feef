package explain

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/match"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// Rule is one that the call's route has.
type Rule struct {
	Name spec.RuleName `json:"name"`
	From Source        `json:"from"`
	// Settings is the rule as `compile` prints it, with its defaults.
	Settings json.RawMessage `json:"settings"`
	// Unused is why it does nothing for this call, or less than usual.
	Unused string `json:"unused,omitempty"`
}

// Source is where a rule is written.
type Source string

// A policy's rule may also be a default.
const (
	FromCluster Source = "cluster"
	FromPolicy  Source = "policy"
	FromRoute   Source = "route"
)

// These rules cannot be disabled, so package spec does not name them.
const (
	nameAccess         spec.RuleName = "access"
	nameOverload       spec.RuleName = "overload"
	nameOverride       spec.RuleName = "override"
	nameConnectTimeout spec.RuleName = "connectTimeout"
	nameFailures       spec.RuleName = "failures"
)

// passage is one call on one route.
type passage struct {
	policy *spec.Policy
	route  *spec.Route
	// request is nil for a connection.
	request *match.Request
	inForce spec.RuleSet
	rules   []Rule
}

// listRules returns a route's rules in the order in which a call meets them.
func listRules(policy *spec.Policy, route *spec.Route, request *match.Request, now time.Time) []Rule {
	set := policy.RulesOf(route, now)
	p := &passage{policy: policy, route: route, request: request, inForce: set}
	add(p, spec.NameTimeout, set.Timeout, route.Timeout)
	add(p, nameAccess, policy.Access, nil)
	add(p, spec.NameFallback, set.Fallback, route.Fallback)
	add(p, nameOverload, policy.Overload, nil)
	if add(p, nameOverride, set.Override, route.Override); set.Override != nil && set.Override == policy.ClusterBypass {
		p.rules[len(p.rules)-1].From = FromCluster
	}
	add(p, spec.NameCache, set.Cache, route.Cache)
	inherited, own := policy.LimitsOf(route)
	for i := range inherited {
		add(p, spec.NameRateLimits, &inherited[i], nil)
	}
	for i := range own {
		add(p, spec.NameRateLimits, &own[i], &own[i])
	}
	add(p, spec.NameCollapse, set.Collapse, route.Collapse)
	add(p, spec.NameCoalesce, set.Coalesce, route.Coalesce)
	add(p, spec.NameBreaker, set.Breaker, route.Breaker)
	add(p, spec.NameBulkhead, set.Bulkhead, route.Bulkhead)
	add(p, spec.NameRetry, set.Retry, route.Retry)
	if !slices.Contains(route.Disable, spec.NameEjection) {
		add(p, spec.NameEjection, policy.Ejection, nil)
	}
	add(p, nameConnectTimeout, policy.ConnectTimeout, 0)
	add(p, nameFailures, set.Failures, route.Failures)
	return p.rules
}

func add[Settings comparable](p *passage, name spec.RuleName, inForce, routes Settings) {
	var unset Settings
	if inForce == unset {
		return
	}
	rule := Rule{Name: name, From: FromPolicy, Unused: p.unused(name)}
	if inForce == routes {
		rule.From = FromRoute
	}
	rule.Settings, _ = json.Marshal(inForce) // It has just been read from JSON.
	p.rules = append(p.rules, rule)
}

func (p *passage) unused(name spec.RuleName) string {
	among := func(names ...spec.RuleName) bool { return slices.Contains(names, name) }
	shares := among(spec.NameCache, spec.NameCoalesce, spec.NameCollapse)
	switch {
	case among(nameAccess, nameOverride):
		return ""
	case p.overridden(spec.Bypass):
		return "bypassed"
	case p.policy.Observe && (shares || among(spec.NameRetry, spec.NameEjection, spec.NameFallback, nameConnectTimeout)):
		return "does nothing in Observe mode"
	case p.overridden(spec.ForceOpen) && !among(spec.NameFallback, nameOverload):
		return "not reached while forced open"
	case p.overridden(spec.ForceClosed) && name == spec.NameBreaker:
		return "refuses nothing while forced closed"
	case p.route.Streaming && name == spec.NameTimeout:
		return "a streaming route is never timed out"
	case p.request == nil && (shares || among(spec.NameFallback)):
		return "does nothing for a connection"
	case shares && !p.request.Reads(), name == spec.NameFallback && p.route.Fallback == nil && !p.request.Reads():
		return "only for GET and HEAD"
	case name == spec.NameRetry && (p.request == nil || !p.request.Idempotent(p.route.Idempotent)):
		return "not safe to repeat, so retried only if no server took it"
	}
	return ""
}

func (p *passage) overridden(state spec.OverrideState) bool {
	return p.inForce.Override != nil && p.inForce.Override.State == state
}
