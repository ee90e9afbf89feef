package cli_test

import (
	"strings"
	"testing"

	"github.com/fusebox-operator/fusebox/internal/cli"
)

func TestImportCommand(t *testing.T) {
	const samples = "importer/testdata/"
	for _, c := range []struct{ line, input, policies, warning, fault string }{
		{line: "hystrix -f " + samples + "hystrix.properties --service payments -n shop", policies: "namespace: shop", warning: "warning: com.shop.Rates: its path"},
		{line: "hystrix -f - --format properties --service a", input: "hystrix.threadpool.a.coreSize=7", policies: "maxConcurrent: 7"},
		{line: "resilience4j -f " + samples + "resilience4j.yaml -f - --service payments --profile big --route refunds=/refunds/**",
			input: "spring.profiles: big\nresilience4j.bulkhead.instances.payments.maxConcurrentCalls: 99", policies: "maxConcurrent: 99"},
		{line: "sentinel -f - --service a --enforce-at Caller", input: `[{"resource": "/a", "count": 3}]`, policies: "name: a\nspec:"},
		{line: "istio -f " + samples + "istio.yaml --service stock", warning: "another host", fault: "nothing to import"},
		{line: "istio -f missing.yaml --service a", fault: "missing.yaml"},
		{line: "istio -f -", fault: "--service NAME"},
		{line: "linkerd -f - --service a", fault: "say what to import"},
	} {
		var stdout, stderr strings.Builder
		root := cli.NewCommand("test")
		root.SetArgs(strings.Fields("import " + c.line))
		root.SetIn(strings.NewReader(c.input))
		root.SetOut(&stdout)
		root.SetErr(&stderr)
		err := root.Execute()
		if (err != nil) != (c.fault != "") || err != nil && (!strings.Contains(err.Error(), c.fault) || stdout.Len() > 0) ||
			!strings.Contains(stdout.String(), c.policies) || strings.Contains(stdout.String(), "warning") || !strings.Contains(stderr.String(), c.warning) {
			t.Errorf("import %s gives %v, with the output\n%s\nand the warnings\n%s", c.line, err, &stdout, &stderr)
		}
	}
}
