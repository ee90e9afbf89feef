package status

import (
	"cmp"
	"slices"
	"time"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/internal/controlplane/circuitstate"
	"github.com/fusebox-operator/fusebox/internal/controlplane/reports"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// activeOverrides lists the published overrides that are in force: the policy's, or else its routes'.
func activeOverrides(facts *Facts, now time.Time) (active []v1alpha1.ActiveOverride) {
	if facts.Published == nil {
		return nil
	}
	rules := &facts.Published.Rules
	if rules.Override.InForce(now) {
		return []v1alpha1.ActiveOverride{describeOverride("", rules.Override, rules.Observe)}
	}
	for i := range rules.Routes {
		if route := &rules.Routes[i]; route.Override.InForce(now) {
			active = append(active, describeOverride(route.Name, route.Override, rules.Observe))
		}
	}
	return active
}

func describeOverride(route string, override *spec.Override, observe bool) v1alpha1.ActiveOverride {
	forced := circuitstate.ForcedBy(override, observe)
	cause := cmp.Or(forced.Reason, forced.Effect) + forced.Until
	if route != "" {
		cause = "route " + route + ": " + cause
	}
	return v1alpha1.ActiveOverride{Route: route, State: forced.State, Cause: clip(cause, v1alpha1.MaxStatusText)}
}

// actingOverrides returns those of the overrides that some sidecar acts on, and the Service owner's if there is one.
func actingOverrides(active []v1alpha1.ActiveOverride, facts *Facts, fleet fleet) (acting []v1alpha1.ActiveOverride) {
	if fleet.owner != "" {
		acting = append(acting, v1alpha1.ActiveOverride{State: v1alpha1.StateForcedOpen, Cause: circuitstate.ForcedByOwner(fleet.owner)})
	}
	if fleet.current == 0 {
		return acting
	}
	for _, override := range active {
		if override.Route == "" || !fleet.connectionsOnly(&facts.Published.Rules) {
			acting = append(acting, override)
		}
	}
	return acting
}

// overrideOn returns the state of the override in force on a route, or "" if there is none.
func overrideOn(route string, rules *spec.Policy, now time.Time) spec.OverrideState {
	written := &spec.Route{}
	if i := slices.IndexFunc(rules.Routes, func(r spec.Route) bool { return r.Name == route }); i >= 0 {
		written = &rules.Routes[i]
	}
	if override := rules.RulesOf(written, now).Override; override != nil {
		return override.State
	}
	return ""
}

// refusesByOverride reports whether an override has the sidecar refuse some of the policy's calls.
func refusesByOverride(sidecar *reports.Sidecar, facts *Facts, now time.Time) bool {
	rules := &facts.Published.Rules
	if sidecar.Report.Rejected != "" {
		return false
	}
	if rules.Override.InForce(now) {
		return rules.Override.State == spec.ForceOpen
	}
	return (sidecar.Report.Requests || !sidecar.Report.Connections) && slices.ContainsFunc(rules.Routes, func(route spec.Route) bool {
		return route.Override.InForce(now) && route.Override.State == spec.ForceOpen
	})
}

// shownAs returns what a tripped circuit of a route means for its calls, or "" if its breaker has no say in them.
func shownAs(state v1alpha1.State, route string, facts *Facts, now time.Time) v1alpha1.State {
	rules := &facts.Published.Rules
	switch override := overrideOn(route, rules, now); {
	case override == spec.ForceClosed:
		return v1alpha1.StateForcedClosed
	case override != "":
		return ""
	case rules.Observe && state != v1alpha1.StateUnknown:
		return v1alpha1.StateWouldOpen
	default:
		return state
	}
}
