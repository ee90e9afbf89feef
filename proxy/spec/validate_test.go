package spec_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/fusebox-operator/fusebox/proxy/spec"
	"github.com/fusebox-operator/fusebox/proxy/spec/spectest"
)

func TestSoundPoliciesAreAccepted(t *testing.T) {
	for _, layer := range []string{``, `"breaker": null`, spectest.EveryRule} {
		if err := spectest.Layered(t, layer).Validate(); err != nil {
			t.Error(err)
		}
	}
}

func TestAFaultNamesItsField(t *testing.T) {
	route := func(fields string) string {
		return `"routes": [{}, {}, {"name": "r", "matches": [{}], ` + fields + `}]`
	}
	match := func(fields string) string { return route(`"matches": [{` + fields + `}]`) }
	response := func(fields string) string { return `"fallback": {"response": {` + fields + `}}` }
	header := func(name, value string) string {
		return response(fmt.Sprintf(`"headers": [{"name": %q, "value": %q}]`, name, value))
	}
	batchPath := func(path string) string { return fmt.Sprintf(`"collapse": {"batchPath": %q}`, path) }
	spectest.ExpectOnlyFaults(t, (*spec.Policy).Validate, spectest.EveryRule, [][2]string{
		{`"failures": null`, "failures is missing"},
		{`"timeout": "-1s"`, "timeout is -1s"},
		{`"override": {"state": "open"}`, "override.state is"},
		{`"breaker": {"key": {"from": "Body"}}`, "breaker.key.from is"},
		{`"breaker": {"probeSuccessPercent": 150}`, "breaker.probeSuccessPercent is 150"},
		{`"bulkhead": {"maxConcurrent": 3}`, "bulkhead.adaptive.minConcurrent is 4: use 1 to 3"},
		{`"bulkhead": {"maxWait": "0s"}`, "bulkhead.maxWait is"},
		{`"retry": {"maxAttempts": 11}`, "retry.maxAttempts is 11"},
		{`"cache": {"ttl": "0s"}`, "cache.ttl is"},
		{`"collapse": {"key": {"from": "Header"}}`, "collapse.key.from is"},
		{batchPath("users?ids={{keys}}"), "collapse.batchPath \"users"},
		{batchPath("/users"), "collapse.batchPath must hold"},
		{batchPath("/{{keys}}/{{keys}}"), "collapse.batchPath must hold"},
		{batchPath("/{{keys}} HTTP/1.1\r\n"), "collapse.batchPath holds"},
		{batchPath("/%{{keys}}41"), "collapse.batchPath holds"},
		{`"fallback": {"when": ["Error"]}`, "fallback.when has"},
		{`"fallback": {"service": {"addresses": [""]}}`, "fallback.service.addresses has"},
		{response(`"status": 101`), "fallback.response.status is 101"},
		{response(`"status": 204`), "fallback.response.body is set"},
		{response(`"contentType": "json"`), "fallback.response.contentType is"},
		{response(`"contentType": "text/plain\r\n"`), "fallback.response.contentType is"},
		{response(`"contentType": "text/html; charset=utf-16"`), "fallback.response.contentType has the charset"},
		{response(`"body": "sorry"`), "fallback.response.body is not JSON"},
		{response(`"body": "` + strings.Repeat("a", spec.MaxBodyLength+1) + `"`), "fallback.response.body has 16385 characters"},
		{header("Content-Length", "1"), "fallback.response.headers[Content-Length] is a header that the sidecar writes"},
		{header("fusebox-reason", "x"), "fallback.response.headers[fusebox-reason] is a header"},
		{header("Grpc-Status", "0"), "fallback.response.headers[Grpc-Status] is a header"},
		{header("CONTENT-TYPE", "a/b"), "fallback.response.headers[CONTENT-TYPE] has a field of its own"},
		{header("A", "b\r\nC: d"), "fallback.response.headers[A] holds a line break"},
		{header("A", "{{body}}"), "fallback.response.headers[A] has the unknown placeholder"},
		{header("A", strings.Repeat("{{path}}", spec.MaxPlaceholders)), "fallback.response has 33 placeholders"},
		{route(`"name": "default"`), "routes[2].name is \"default\""},
		{route(`"name": "user"`), "routes[2].name is that of routes[0]"},
		{route(`"name": "a\nb"`), "routes[2].name is"},
		{route(`"cache": {}`), "routes[2].cache.ttl is"},
		{match(`"pathRegex": "/a)|(b"`), "routes[2].matches[0].pathRegex is not valid"},
		{match(`"pathRegex": "/(?!a).*"`), "routes[2].matches[0].pathRegex is not valid"},
		{match(`"pathRegex": "(abcdefgh){1000}"`), "routes[2].matches[0].pathRegex expands to"},
		{match(`"pathRegex": "\\pL{900}"`), "routes[2].matches[0].pathRegex expands to"},
		{route(`"matches": [` + strings.Repeat(`{"pathRegex": "a{900}"},`, 15) + `{}]`), "routes[2].matches[10].pathRegex takes the policy's"},
	})
}

func TestManyFaultsMakeAShortError(t *testing.T) {
	err := spectest.Layered(t, `"routes": [`+strings.Repeat(`{"name": "`+strings.Repeat("X", 10_000)+`"},`, spec.MaxRoutes-1)+`{}]`).Validate()
	if err == nil || len(err.Error()) > 4096 || !strings.HasSuffix(err.Error(), " more") {
		t.Fatalf("%.5000v", err)
	}
}

func FuzzValidate(f *testing.F) {
	f.Add(`{"version": 1,` + spectest.EveryRule + `}`)
	f.Add(`{"version": 1,` + spectest.ServerRules + `}`)
	f.Add(`{"version": 1, "routes": [null, {"matches": [null], "fallback": {"response": {"headers": [null]}}}], "collapse": {}}`)
	f.Fuzz(func(t *testing.T, text string) {
		var policy spec.Policy
		if json.Unmarshal([]byte(text), &policy) != nil {
			return
		}
		if err := policy.Validate(); err != nil && (len(err.Error()) > 32<<10 || strings.Contains(err.Error(), "%!") && !strings.Contains(text, "%")) {
			t.Fatalf("the error is unfit to show: %.1000v", err)
		}
	})
}
