package compile

import (
	"strings"
	"testing"

	"github.com/fusebox-operator/fusebox/proxy/spec"
	"github.com/fusebox-operator/fusebox/proxy/spec/spectest"
)

func checkRules(policy *spec.Policy) error {
	if faults := check(policy); len(faults) > 0 {
		return faults
	}
	return nil
}

func TestAFaultOfARouteOrAResponseNamesItsField(t *testing.T) {
	route := func(fields string) string {
		return `"routes": [{}, {}, {"name": "r", "matches": [{}], ` + fields + `}]`
	}
	match := func(fields string) string { return route(`"matches": [{` + fields + `}]`) }
	response := func(fields string) string { return `"fallback": {"response": {` + fields + `}}` }
	spectest.ExpectOnlyFaults(t, checkRules, spectest.EveryRule, [][2]string{
		{`"breaker": {"key": {"name": "org"}}`, `breaker.key.name names the path parameter "org"`},
		{response(`"body": "[{{param.org}}]"`), "fallback.response.body names the path parameter"},
		{route(`"collapse": {"window": "1s", "maxBatch": 2, "batchPath": "/{{keys}}", "keyField": "id", "key": {"from": "PathParam", "name": "id"}}`),
			"routes[2].collapse.key.name names the path parameter"},
		{match(`"path": "a"`), "routes[2].matches[0].path \"a\" must start"},
		{match(`"path": "/a?b=c"`), "routes[2].matches[0].path \"/a?b=c\" holds ?"},
		{match(`"path": "/{id}.json"`), "routes[2].matches[0].path has the segment"},
		{match(`"path": "/{id}/{id}"`), "routes[2].matches[0].path has {id} twice"},
		{match(`"path": "/a/%2e%2e/b"`), "routes[2].matches[0].path has the segment"},
		{match(`"path": "/100%"`), "routes[2].matches[0].path has a broken"},
		{match(`"pathPrefix": "/a/*"`), "routes[2].matches[0].pathPrefix has the segment \"*\""},
		{match(`"pathPrefix": "/{id}"`), "routes[2].matches[0].pathPrefix \"/{id}\" holds a brace"},
		{match(`"headers": [{"name": "A"}, {"name": "a"}]`), "routes[2].matches[0].headers[a] is there twice"},
		{match(`"headers": [{"name": ":path"}]`), "routes[2].matches[0].headers has the name"},
		{match(`"query": [{"value": "a"}]`), "routes[2].matches[0].query is missing a name"},
		{response(`"headers": [{"name": "A"}, {"name": "a"}]`), "fallback.response.headers[a] is there twice"},
		{`"fallback": {"service": {"port": "Web"}}`, "fallback.service.port is"},
	})
}

func limit(fields string) string { return `"rateLimits": [{` + fields + `}]` }

func TestAFaultOfALimitOrACallerNamesItsField(t *testing.T) {
	const at, keyed = "rateLimits[0].", `"key": {"from": "Path"}, `
	spectest.ExpectOnlyFaults(t, checkRules, spectest.OneLimit, [][2]string{
		{limit(keyed + `"exceptions": [{"key": "1"}, {"key": "1"}]`), at + "exceptions[1].value is that of exceptions[0]"},
		{limit(`"key": {"from": "PathParam", "name": "id"}`) + `, "routes": [{"disable": ["rateLimits"]}]`, at + "key.name names the path parameter"},
		{limit(`"entrance": "/a/*"`), at + "entrance has the segment"},
	})
	spectest.ExpectOnlyFaults(t, checkRules, spectest.ServerRules, [][2]string{
		// It would match every unknown caller.
		{`"access": {"callers": [{"namespace": ""}]}`, "access.allow[0].namespace is"},
		{`"access": {"deny": true, "callers": [{"serviceAccount": "a/b"}]}`, "access.deny[0].serviceAccount is"},
		{limit(`"callers": [{"namespace": "A"}]`), "rateLimits[0].callers[0].namespace is"},
	})
}

func TestACollapseStandsForOnePath(t *testing.T) {
	const collapse = `"collapse": {"window": "1ms", "maxBatch": 9, "key": {"from": "PathParam", "name": "id"}, "batchPath": "/users?ids={{keys}}", "keyField": "id"}`
	for second, want := range map[string]string{
		`"matches": [{"path": "/orders/{id}"}]`:                             "routes[1].matches[0] is a second path",
		`"matches": [{"path": "/t/{tenant}/users/{id}"}]`:                   "routes[1].matches[0] has {tenant}",
		`"matches": [{"path": "/orders/{id}"}], "disable": ["collapse"]`:    "",
		`"matches": [{"path": "/orders/{id}", "methods": ["PUT"]}]`:         "",
		`"matches": [{"path": "/orders/{order}"}, {"path": "/users/{id}"}]`: "",
	} {
		err := checkRules(spectest.Layered(t, collapse, `"routes": [{"name": "a", "matches": [{"path": "/users/{id}"}]}, {"name": "b", `+second+`}]`))
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", second, err, want)
		}
	}
}
