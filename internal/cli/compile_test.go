package cli

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/fusebox-operator/fusebox/internal/cli/validate"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

const (
	payments = `apiVersion: fusebox.dev/v1alpha1
kind: CircuitBreakerPolicy
metadata:
  name: payments
spec:
  target: {service: payments}
  breaker: {minimumCalls: 3}
`
	paymentsJSON = `{"apiVersion": "fusebox.dev/v1alpha1", "kind": "CircuitBreakerPolicy", "metadata": {"name": "payments"},
	"spec": {"target": {"service": "payments"}, "breaker": {"minimumCalls": 3.0}}}`
	service = "apiVersion: v1\nkind: Service\nmetadata: {name: payments}\n"
)

var cart = strings.ReplaceAll(payments, "payments", "cart")

func run(input io.Reader, args ...string) (string, error) {
	var output bytes.Buffer
	command := NewCommand("test")
	command.SetArgs(append([]string{"compile"}, args...))
	command.SetIn(input)
	command.SetOut(&output)
	err := command.Execute()
	return output.String(), err
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	path := filepath.Join(t.TempDir(), "my policy.yaml")
	if err := os.WriteFile(path, []byte(payments), 0o600); err != nil {
		t.Fatal(err)
	}
	want, err := run(nil, "-f", path)
	var rules spec.Policy
	if err != nil || json.Unmarshal([]byte(want), &rules) != nil || rules.Name != "default/payments" || rules.Breaker.MinimumCalls != 3 {
		t.Fatalf("got %s, %v", want, err)
	}
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(payments)
	if err != nil {
		t.Fatal(err)
	}

	for name, text := range map[string]string{
		"byte-order mark and CRLF": "\ufeff" + strings.ReplaceAll(payments, "\n", " \r\n"),
		"UTF-16":                   utf16,
		"a comment in Latin-1":     "# caf\xe9\n" + payments,
		"JSON":                     paymentsJSON,
		"among other documents":    "---\n# nothing\n---\n" + service + "--- # the policy\n" + payments + "---\n",
		"a List":                   `{"apiVersion": "v1", "kind": "List", "items": [` + paymentsJSON + `]}`,
		"with status and nulls":    payments + "  failures:\nstatus: {state: Open, fromANewerRelease: 1}\n",
		"an alias":                 strings.NewReplacer("name: payments", "name: &n payments", "service: payments", "service: *n").Replace(payments),
	} {
		if got, err := run(strings.NewReader(text), "-f", "-"); err != nil || got != want {
			t.Errorf("%s: got %s, %v", name, got, err)
		}
	}
}

func TestChoosingAPolicy(t *testing.T) {
	file := payments + "---\n" + cart + "---\n" + strings.Replace(cart, "metadata:", "metadata:\n  namespace: other", 1)
	for args, want := range map[string]string{
		"--name payments -n shop":   "shop/payments",
		"--name other/cart -n shop": "other/cart",
	} {
		got, err := run(strings.NewReader(file), strings.Fields("-f - "+args)...)
		if err != nil || !strings.Contains(got, `"name": "`+want+`"`) {
			t.Errorf("%s: got %s, %v", args, got, err)
		}
	}
}

func TestADurationWrittenAsANumberGetsTheCure(t *testing.T) {
	for path, fields := range map[string]string{
		"connectTimeout":                         "connectTimeout: 3",
		"timeout":                                "timeout: 0.5",
		"ejection.ejectFor":                      "ejection: {ejectFor: 5}",
		"ejection.maxEjectFor":                   "ejection: {maxEjectFor: 5}",
		"failures.abandonedAfter":                "failures: {abandonedAfter: 0}",
		"bulkhead.maxWait":                       "bulkhead: {maxWait: 5}",
		"retry.perTryTimeout":                    "retry: {perTryTimeout: 5}",
		"retry.backoff":                          "retry: {backoff: 5}",
		"fallback.stale.maxAge":                  "fallback: {stale: {maxAge: 5}}",
		"cache.ttl":                              "cache: {ttl: 5}",
		"collapse.window":                        "collapse: {window: 5}",
		"breaker.openFor":                        "breaker: {openFor: 5}",
		"breaker.maxOpenFor":                     "breaker: {maxOpenFor: 5}",
		"breaker.window":                         "breaker: {window: 5}",
		"overload.maxMeanLatency":                "overload: {maxMeanLatency: 200}",
		"rateLimits[0].per":                      "rateLimits: [{per: 60}]",
		"rateLimits[0].warmUp.period":            "rateLimits: [{warmUp: {period: 10}}]",
		"routes[0].rateLimits[0].queue.maxWait":  "routes: [{rateLimits: [{queue: {maxWait: 500}}]}]",
		"routes[0].breaker.slowCalls.longerThan": "routes: [{breaker: {slowCalls: {longerThan: 5}}}]",
	} {
		_, err := run(strings.NewReader(strings.Replace(payments, "breaker: {minimumCalls: 3}", fields, 1)), "-f", "-")
		want := "spec." + path + ": Invalid value: must be of type string: write a duration with its unit"
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestErrorsAreOneLineWithTheCure(t *testing.T) {
	aliases := payments + "a: &a " + strings.Repeat("x", 100_000) + "\nb: [" + strings.Repeat("*a, ", 500) + "]\n"
	for _, c := range []struct{ name, args, input, want string }{
		{"no file", "", "", "-f POLICY.yaml"},
		{"file without -f", "policy.yaml", "", "-f POLICY.yaml"},
		{"missing file", "-f absent.yaml", "", "absent.yaml"},
		{"folder", "-f .", "", "is a directory"},
		{"empty", "-f -", "", "standard input: no policy found"},
		{"other kinds only", "-f -", service, "no policy found"},
		{"prose", "-f -", "hello", "document 1: not a Kubernetes object"},
		{"two policies", "-f -", payments + "---\n" + cart, "choose with --name from default/payments, default/cart"},
		{"wrong name", "-f - --name cart", payments, "give --name one of default/payments"},
		{"wrong version", "-f -", strings.Replace(payments, "v1alpha1", "v1", 1), "write fusebox.dev/v1alpha1"},
		{"wrong kind", "-f -", strings.Replace(payments, "CircuitBreakerPolicy", "CircuitBreaker", 1), "and CircuitBreakerPolicy"},
		{"line numbers span documents", "-f -", service + "---\n" + payments + "  target: {}\n", "spec.target: written on line 10 and again on line 12"},
		{"unknown field", "-f -", payments + "  failures: {statuses: [500]}\n", `"spec.failures.statuses": remove it or use one of abandonedAfter, bulkheadRejections, grpcCodes`},
		{"every fault at once", "-f -", payments + "  connectTimeout: x\n  failures: {abandonedAfter: z}\n", "such as 3s; spec.failures.abandonedAfter"},
		{"terminal escapes", "-f -", strings.Replace(cart, "name: cart", `name: "\e[2J"`, 1) + "---\n" + payments, "default/ [2J"},
		{"too large", "-f -", payments + strings.Repeat("#", validate.MaxInputBytes), "larger than 10 MiB"},
		{"aliases that multiply", "-f -", aliases, "aliases expand too far"},
	} {
		output, err := run(strings.NewReader(c.input), strings.Fields(c.args)...)
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "\n") || output != "" {
			t.Errorf("%s: got %q and %v, want one line with %q", c.name, output, err, c.want)
		}
	}
}
