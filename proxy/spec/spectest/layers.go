package spectest

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// EveryRule is a sound layer that has every rule of a caller but rateLimits.
const EveryRule = `
	"ejection": {"consecutiveFailures": 5, "failurePercent": 50, "minimumCalls": 10, "ejectFor": "10s", "maxEjectFor": "5m", "maxPercent": 50},
	"override": {"state": "Closed", "reason": "数据库"}, "timeout": "1s",
	"breaker": {"key": {"from": "PathParam", "name": "id"}},
	"bulkhead": {"maxConcurrent": 10, "maxQueued": 5, "maxWait": "1s", "adaptive": {"minConcurrent": 4}},
	"retry": {"maxAttempts": 2, "perTryTimeout": "300ms", "backoff": "25ms", "budgetPercent": 20},
	"fallback": {"when": ["Failure"], "stale": {"maxAge": "1m"}, "service": {"name": "b", "port": "80", "maxConcurrent": 1, "addresses": ["10.0.0.1:80"]},
		"response": {"status": 200, "contentType": "application/json", "headers": [{"name": "X-Id", "value": "{{param.id}}"}], "body": "[{{query.id}}]"}},
	"cache": {"ttl": "2s", "ignoreHeaders": ["User-Agent"]}, "coalesce": {},
	"collapse": {"window": "10ms", "maxBatch": 100, "key": {"from": "PathParam", "name": "id"}, "batchPath": "/users?ids={{keys}}", "keyField": "id"},
	"routes": [
		{"name": "user", "matches": [{"path": "/users/{id}", "methods": ["GET"]}, {"pathRegex": "/u/[0-9a-f]{64}/\\pL+"}], "disable": ["ejection"]},
		{"name": "watch", "matches": [{"grpc": {"service": "a.B"}}, {"pathPrefix": "/", "headers": [{"name": "A", "value": ""}]}, {}], "streaming": true}]`

// The layers for rate limits, and for the rules that need enforceAt: Server.
const (
	OneLimit = `"rateLimits": [{"name": "l", "count": 5, "per": "1s", "burst": 5}],
		"routes": [{"name": "w", "matches": [{"path": "/{id}"}]}]`
	ServerRules = OneLimit + `, "server": true, "access": {"callers": [{"namespace": "a"}]}, "overload": {"maxConcurrent": 1}`
)

// Layered lays the fields of JSON objects over the smallest policy, each layer over the one before.
func Layered(t testing.TB, layers ...string) *spec.Policy {
	t.Helper()
	policy := Smallest()
	for _, layer := range layers {
		if err := json.Unmarshal([]byte("{"+layer+"}"), &policy); err != nil {
			t.Fatalf("%s: %v", layer, err)
		}
	}
	return &policy
}

// ExpectOnlyFaults requires check to accept base, and to find one fault in each case: a layer, and the start of that fault.
func ExpectOnlyFaults(t testing.TB, check func(*spec.Policy) error, base string, cases [][2]string) {
	t.Helper()
	if err := check(Layered(t, base)); err != nil {
		t.Fatal(err)
	}
	for _, c := range cases {
		faults, _ := errors.AsType[spec.Faults](check(Layered(t, base, c[0])))
		if len(faults) != 1 || !strings.HasPrefix(faults[0].String(), c[1]) {
			t.Errorf("%.200s\n got %v\nwant only %s", c[0], faults, c[1])
		}
	}
}
