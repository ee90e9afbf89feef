package validate

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

const httpsPort = 443

// place is the policy's own rules, or one route's. Only what is written there is warned of, never a default.
type place struct {
	policy *spec.Policy
	// path is that of the block, with its final dot.
	path    string
	written *v1alpha1.Rules
	own     *spec.RuleSet
	// routes is those on which its rules may hold. The first is the place's own.
	routes []*spec.Route
	now    time.Time

	warnings *[]Finding
}

// idleRules finds the rules of a policy that are accepted and can never act.
func idleRules(policy *Policy, now time.Time) (warnings []Finding) {
	rules := &policy.Rules
	top := place{
		policy: rules, path: "spec.", written: &policy.Written.Rules, own: &rules.RuleSet,
		routes: []*spec.Route{{Name: spec.DefaultRoute}}, now: now, warnings: &warnings,
	}
	for i := range rules.Routes {
		route := top
		route.path, route.routes = fmt.Sprintf("spec.routes[%d].", i), []*spec.Route{&rules.Routes[i]}
		route.written, route.own = &policy.Written.Routes[i].Rules, &rules.Routes[i].RuleSet
		route.checkRules()
		top.routes = append(top.routes, &rules.Routes[i])
	}
	top.checkRules()
	top.checkTarget(policy)
	return warnings
}

func (p place) warn(kind Warning, field, format string, args ...any) {
	*p.warnings = append(*p.warnings, warning(kind, p.path+field, format, args...))
}

func (p place) isRoute() bool { return p.own != &p.policy.RuleSet }

func (p place) checkRules() {
	p.checkOverride()
	p.checkDisable()
	p.checkBreaker()
	p.checkFailures()
	p.checkBulkhead()
	p.checkRetry()
	p.checkWaits()
}

func (p place) checkOverride() {
	own, policys := p.own.Override, p.policy.Override
	switch {
	case own == nil:
	case !own.InForce(p.now):
		p.warn(IdleOverride, "override.until", "the override ended at %s: remove it, or move until", own.Until.Format(time.RFC3339))
	case p.isRoute() && policys != nil && (policys.Until.IsZero() || !own.Until.IsZero() && !own.Until.After(policys.Until)):
		p.warn(IdleOverride, "override", "the policy's own override beats it for as long as it lasts: remove one of the two")
	}
}

func (p place) checkDisable() {
	inheritable := p.policyRules()
	for i, name := range p.written.Disable {
		_, onPolicy := inheritable.Find(spec.RuleName(name))
		switch field := fmt.Sprintf("disable[%d]", i); {
		case p.isRoute() && !onPolicy:
			p.warn(NoEffect, field, "the policy has no %s for this route to inherit: remove it from the list", name)
		case !p.isRoute() && spec.RuleName(name) != spec.NameBreaker:
			p.warn(NoEffect, field, "%s is off unless it is written, and this does not turn off a route's: remove it from the list", name)
		}
	}
}

// checkTarget covers the fields that only a policy has.
func (p place) checkTarget(policy *Policy) {
	rules := p.policy
	if policy.Written.ConnectTimeout != "" && !rules.Observe {
		p.warnIfCut("connectTimeout", rules.ConnectTimeout, everywhere)
	}
	if e := rules.Ejection; e != nil && e.ConsecutiveFailures == 0 && e.FailurePercent == 0 {
		p.warn(UnreachableThreshold, "ejection", "consecutiveFailures and failurePercent are both off, so no endpoint is ever ejected: turn one on")
	}
	if rules.Overload != nil && rules.Overload.MaxNodeCPUPercent == 100 {
		p.warn(UnreachableThreshold, "overload.maxNodeCPUPercent", "no node is busier than 100%%: lower it")
	}
	switch {
	case rules.Protocol == spec.ProtocolTCP:
		p.checkConnections(policy.Written, "target.protocol is TCP", "remove it, or protocol")
	case policy.Match.Target.Port.Number == httpsPort && !rules.Server:
		p.checkConnections(policy.Written, "port 443 is taken to carry TLS", "remove it, or call the target over plain HTTP")
	}
}

// policyRules returns the policy's own rules.
func (p place) policyRules() spec.EffectiveRules {
	return p.policy.EffectiveRules(p.policy.RouteNamed(spec.DefaultRoute), p.now)
}

// checkConnections is for a target to which a call is a whole connection.
func (p place) checkConnections(written *v1alpha1.PolicySpec, why, cure string) {
	warn := func(field string) {
		p.warn(NeedsHTTP, field, "it acts on requests, and %s, so only the connect is seen: %s", why, cure)
	}
	if len(p.policy.Routes) > 0 {
		warn("routes")
	}
	object, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(written) // It was converted from one.
	for _, rule := range p.policyRules() {
		if rule.NeedsRequests() {
			warn(rule.Path())
		}
		for _, inactive := range rule.RequestFields(p.policy) {
			field := rule.Path() + "." + inactive.Path
			if _, isWritten, _ := unstructured.NestedFieldNoCopy(object, strings.Split(field, ".")...); isWritten {
				warn(field)
			}
		}
	}
}

// uses says whether a block holds on a route, whose rules are given.
type uses func(*spec.Route, spec.RuleSet) bool

func everywhere(*spec.Route, spec.RuleSet) bool { return true }

// routesThat returns the place's routes on which a block holds.
func (p place) routesThat(use uses) []*spec.Route {
	return slices.DeleteFunc(slices.Clone(p.routes), func(route *spec.Route) bool { return !use(route, p.policy.RulesOf(route, p.now)) })
}
