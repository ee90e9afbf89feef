package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

func connectionsOnly(policy *spec.Policy) string {
	why, cure := "The traffic is TLS or not HTTP", "For them to act, call the target over plain HTTP, h2c or gRPC."
	if policy.Protocol == spec.ProtocolTCP {
		why, cure = "target.protocol is TCP", "For them to act on HTTP or gRPC, remove target.protocol."
	}
	message := why + ", so each connection is one call, which succeeds on connecting."
	if idle := needingRequests(policy); len(idle) > 0 {
		message += fmt.Sprintf(" These rules cannot act: %s. %s", strings.Join(idle, ", "), cure)
	}
	if counting := countingConnections(policy); len(counting) > 0 {
		message += fmt.Sprintf(" These act on each connection, not on each request: %s.", strings.Join(counting, ", "))
	}
	return message
}

// needingRequests names the policy's rules that have nothing to act on in a connection.
func needingRequests(policy *spec.Policy) (fields []string) {
	breaker, retry := cmp.Or(policy.Breaker, &spec.Breaker{}), cmp.Or(policy.Retry, &spec.Retry{})
	failures := policy.Failures
	if !hasBreaker(policy) && policy.Ejection == nil {
		failures = &spec.Failures{} // Its defaults are there, but no rule would have heeded them.
	}
	for _, rule := range []struct {
		field string
		on    bool
	}{
		{"routes", len(policy.Routes) > 0},
		{"breaker.key", breaker.Key.InRequest()},
		{"fallback", policy.Fallback != nil},
		{"cache", policy.Cache != nil},
		{"coalesce", policy.Coalesce != nil},
		{"collapse", policy.Collapse != nil},
		{"retry.httpStatuses", len(retry.HTTPStatuses) > 0},
		{"retry.grpcCodes", len(retry.GRPCCodes) > 0},
		{"failures.httpStatuses", len(failures.HTTPStatuses) > 0},
		{"failures.ignoredHTTPStatuses", len(failures.IgnoredHTTPStatuses) > 0},
		{"failures.grpcCodes", len(failures.GRPCCodes) > 0},
		{"failures.ignoredGRPCCodes", len(failures.IgnoredGRPCCodes) > 0},
		{"failures.abandonedAfter", failures.AbandonedAfter > 0},
		// A connection can be slow only in the making.
		{"breaker.slowCalls", breaker.SlowCalls.Percent > 0 && breaker.SlowCalls.LongerThan >= policy.ConnectTimeout},
	} {
		if rule.on {
			fields = append(fields, rule.field)
		}
	}
	for _, limit := range policy.RateLimits {
		if needsRequest(limit) {
			fields = append(fields, describeLimit(limit))
		}
	}
	return fields
}

func needsRequest(limit spec.RateLimit) bool {
	return limit.Key.InRequest() || limit.Entrance != "" || limit.WhileBusy != ""
}

func describeLimit(limit spec.RateLimit) string { return "rateLimits[" + limit.Name + "]" }

// countingConnections names the rules that still act, though on something other than their author may think.
func countingConnections(policy *spec.Policy) (fields []string) {
	if policy.Access != nil {
		fields = append(fields, "access")
	}
	if policy.Overload != nil {
		fields = append(fields, "overload")
	}
	for _, limit := range policy.RateLimits {
		if !needsRequest(limit) {
			fields = append(fields, describeLimit(limit))
		}
	}
	return fields
}

func hasBreaker(policy *spec.Policy) bool {
	return policy.Breaker != nil || slices.ContainsFunc(policy.Routes, func(route spec.Route) bool { return route.Breaker != nil })
}

// HasEntrance reports whether any of the policy's limits depends on the inbound call that its caller is serving.
func HasEntrance(policy *spec.Policy) bool {
	has := func(limits []spec.RateLimit) bool {
		return slices.ContainsFunc(limits, func(limit spec.RateLimit) bool { return limit.Entrance != "" })
	}
	return has(policy.RateLimits) || slices.ContainsFunc(policy.Routes, func(route spec.Route) bool { return has(route.RateLimits) })
}

func noEntrance(facts *Facts) (brief, message string) {
	brief = "entrance cannot act in " + count(facts.NoEntrance, "pod")
	return brief, fmt.Sprintf("Limits with entrance cannot act in %s with no inbound port captured, since the sidecar must see the call that is being served. "+
		"Annotate the caller with %s=PORT.", count(facts.NoEntrance, "pod"), v1alpha1.AnnotationInboundPorts)
}
