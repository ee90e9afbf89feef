package spec_test

import (
	"strings"
	"testing"

	"github.com/fusebox-operator/fusebox/proxy/spec"
	"github.com/fusebox-operator/fusebox/proxy/spec/spectest"
)

func limit(fields string) string { return `"rateLimits": [{` + fields + `}]` }

func TestAFaultOfALimitNamesItsField(t *testing.T) {
	const at, keyed = "rateLimits[0].", `"key": {"from": "Path"}, `
	spectest.ExpectOnlyFaults(t, (*spec.Policy).Validate, spectest.OneLimit, [][2]string{
		{`"rateLimits": [{}` + strings.Repeat(`, {}`, spec.MaxRateLimits) + `]`, "rateLimits has 17 entries"},
		{`"rateLimits": [{}, {"name": "l", "concurrent": true}]`, "rateLimits[1].name is that of rateLimits[0]"},
		{limit(`"name": "a\"b"`), at + "name is"},
		{limit(`"count": -1`), at + "requests is -1"},
		{limit(`"count": 100001, "concurrent": true, "per": "0s", "burst": 0`), at + "concurrent is 100001"},
		{limit(`"concurrent": true`), at + "concurrent is no rate"},
		{limit(`"per": "0s"`), at + "per is 0s"},
		{limit(`"burst": 0`), at + "burst is 0"},
		{limit(`"maxWait": "-1s", "burst": 1`), at + "queue.maxWait is -1s"},
		{limit(`"warmUp": {"coldFactor": 3}`), at + "warmUp.period is 0s"},
		{limit(`"warmUp": {"period": "1s", "coldFactor": 1}`), at + "warmUp.coldFactor is 1"},
		{limit(keyed + `"shared": true`), at + "scope is Namespace"},
		{limit(keyed + `"exceptions": [{"key": "1", "count": -1}]`), at + "exceptions[0].requests is -1"},
		{limit(keyed + `"exceptions": [{}` + strings.Repeat(`, {}`, spec.MaxExceptions) + `]`), at + "exceptions has 33 entries"},
		{limit(`"whileBusy": "w", "shared": true`), at + "whileBusy reads one count"},
	})
}

func TestTheServersRulesNeedTheServer(t *testing.T) {
	spectest.ExpectOnlyFaults(t, (*spec.Policy).Validate, spectest.OneLimit, [][2]string{
		{`"access": {"callers": [{"namespace": "a"}]}`, "access works only"},
		{`"overload": {"maxConcurrent": 1}`, "overload works only"},
	})
}

func TestAFaultAtTheServerNamesItsField(t *testing.T) {
	spectest.ExpectOnlyFaults(t, (*spec.Policy).Validate, spectest.ServerRules, [][2]string{
		{`"overload": {"maxMeanLatency": "-1s"}`, "overload.maxMeanLatency is -1s"},
		{`"clusterBypass": {"state": "Open"}`, "clusterBypass.state is"},
		{limit(`"otherCallers": true, "shared": true`), "rateLimits[0].otherCallers keeps a count"},
	})
}
