package compile_test

import (
	"encoding/json"
	"reflect"
	"testing"
	"time"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// A new rule goes in here too.
const everyRule = onPayments + `
override: {state: Closed}
breaker: {}
failures: {}
timeout: 1s
bulkhead: {maxConcurrent: 2}
retry: {}
fallback: {response: {}}
cache: {ttl: 1s}
coalesce: {}
collapse: {key: {from: Query, name: id}, batchPath: "/u?i={{keys}}", keyField: id}
rateLimits: [{name: all, requests: 1}]`

// A rule that missed one of these steps would be accepted, and never act.
func TestEveryRuleIsCompiledAndReachesARoute(t *testing.T) {
	result, err := compiled(t, everyRule)
	if err != nil {
		t.Fatal(err)
	}
	var sent spec.Policy
	if err := json.Unmarshal([]byte(asJSON(t, result.Rules)), &sent); err != nil {
		t.Fatal(err)
	}
	route := &spec.Route{Name: "r"}
	inherited := sent.RulesOf(route, time.Time{})
	inherited.RateLimits, _ = sent.LimitsOf(route)

	for field := range reflect.TypeFor[v1alpha1.Rules]().Fields() {
		if field.Name == "Disable" {
			continue
		}
		if rule := reflect.ValueOf(sent.RuleSet).FieldByName(field.Name); !rule.IsValid() || rule.IsZero() {
			t.Errorf("%s is missing from everyRule, spec.RuleSet or compiler.rules", field.Name)
		} else if reflect.ValueOf(inherited).FieldByName(field.Name).IsZero() {
			t.Errorf("%s is missing from spec.Policy.RulesOf", field.Name)
		}
	}
}
