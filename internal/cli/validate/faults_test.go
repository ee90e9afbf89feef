package validate

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const head = "apiVersion: fusebox.dev/v1alpha1\nkind: CircuitBreakerPolicy\n"

func places(report Report) (found []string) {
	for _, finding := range report.Findings {
		found = append(found, fmt.Sprint(finding.Line, " ", finding.Field))
	}
	return found
}

func TestEveryFaultIsFoundOnceAndOnItsLine(t *testing.T) {
	const file = `kind: Service
spec: {port: 1, port: 2}
---
` + head + `metadata:
  name: Payments
spec:
  target: {service: payments}
  mode: observe
  timeout: 1s
  timeout: 2s
  breaker:
    openfor: 5s
    failurePercent: 150
  retry: {backoff: soon}
  routes:
  - name: a
    matches:
    - path: /a
    - pathRegex: "/("
---
kind: List
items:
- {kind: Service}
- apiVersion: fusebox.dev/v1alpha1
  kind: CircuitBreakerPolicy
  metadata: {name: cart}
  spec:
    target: {service: cart}
    timeout: 5
    bulkhead: {maxConcurrent: 1, maxWait: 1s}
    cache: {}
---
broken: [
`
	want := []string{
		"7 metadata.name", "10 spec.mode", "12 spec.timeout", "14 spec.breaker.openfor", "15 spec.breaker.failurePercent", "16 spec.retry.backoff",
		"21 spec.routes[0].matches[1].pathRegex", "31 spec.timeout", "32 spec.bulkhead", "33 spec.cache.ttl", "35 ",
	}
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(file)
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{file, "\ufeff" + strings.ReplaceAll(file, "\n", " \r\n"), utf16} {
		if report := Check(strings.NewReader(text)); !slices.Equal(places(report), want) || report.Policies != 2 || report.Errors != len(want) {
			t.Errorf("got %q in %+v", places(report), report)
		}
	}
}

func TestOneMistakeIsOneFault(t *testing.T) {
	for text, want := range map[string]string{
		"metadata:\nspec: {target: {service: a}}":                                      "default/ metadata.name",
		"metadata: {name: p}\nspec: {target: {service: a}, breaker: {windowCalls: 0}}": "default/p spec.breaker.windowCalls",
	} {
		if got := Check(strings.NewReader(head + text)).Findings; len(got) != 1 || got[0].Policy+" "+got[0].Field != want {
			t.Errorf("%s: got %v", text, got)
		}
	}
}

func TestAMergeKeyMayBeOverridden(t *testing.T) {
	report := Check(strings.NewReader(head + `metadata: {name: p}
spec:
  target: {service: a}
  breaker: &usual {openFor: 1s, probes: 2}
  routes:
  - {name: a, matches: [{path: /a}], breaker: {<<: *usual, probes: 3}}
`))
	if report.Policies != 1 || len(report.Findings) > 0 {
		t.Errorf("got %+v", report)
	}
}

// CEL and the compiler run here on values that the API server would never let them see.
func TestAValueOfAnyWrongShapeIsOneFault(t *testing.T) {
	for _, field := range []string{"routes", "rateLimits", "breaker", "disable", "timeout", "callerSelector", "fallback", "enforceAt"} {
		for _, value := range []string{"7", "true", "[7]", "[[]]"} {
			report := Check(strings.NewReader(head + "metadata: {name: p}\nspec: {target: {service: a}, " + field + ": " + value + "}"))
			if report.Errors == 0 || slices.ContainsFunc(report.Findings, func(f Finding) bool { return !within(f.Field, "spec."+field) }) {
				t.Errorf("%s: %s: got %v", field, value, report.Findings)
			}
		}
	}
}
