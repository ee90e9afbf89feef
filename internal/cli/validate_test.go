package cli

import (
	"bytes"
	"encoding/json"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/fusebox-operator/fusebox/internal/cli/validate"
)

func TestValidateInARepository(t *testing.T) {
	t.Chdir(t.TempDir())
	files := fstest.MapFS{}
	for name, text := range map[string]string{
		"good/payments.yaml":     service + "---\n" + payments,
		"good/deep/cart.YML":     cart,
		"good/package.json":      "[1, 2]",
		"good/template.yaml":     "{{ if .Values.on }}: [",
		"good/.git/old.yaml":     payments + "  wrong: 1\n",
		"good/notes.txt":         payments + "  wrong: 1\n",
		"idle/cart.yaml":         cart + "  retry: {maxAttempts: 1}\n",
		"bad/a.yaml":             payments + "  timeout: 5\n",
		"bad/b.yaml":             cart + "  timeout: [\n",
		"escape/terminal.yaml":   strings.Replace(cart, "name: cart", `name: "\e[2J"`, 1),
		"others/deployment.yaml": service,
	} {
		files[name] = &fstest.MapFile{Data: []byte(text)}
	}
	if err := os.CopyFS(".", files); err != nil {
		t.Fatal(err)
	}

	for _, c := range []struct {
		args  string
		code  int
		wants []string
	}{
		{"-f good --strict", 0, []string{"2 policies checked: 0 errors, 0 warnings\n"}},
		{"-f good --recursive=false", 0, []string{"1 policy checked"}},
		{"-f good -f ./good/payments.yaml --strict", 0, []string{"2 policies checked"}},
		{"-f idle -n shop", 0, []string{"idle/cart.yaml:8: warning: shop/cart: spec.retry.maxAttempts: ", "[no-effect]\n1 policy checked: 0 errors, 1 warning\n"}},
		{"-f idle --strict", 1, []string{"error: 1 policy checked: 0 errors, 1 warning\n"}},
		{"-f idle --strict --ignore no-effect,needs-http", 0, []string{"0 warnings"}},
		{"-f idle --ignore all", 1, []string{`"all", which is no kind of warning`}},
		{"-f good/deep/cart.YML idle/cart.yaml", 0, []string{"the policy at idle/cart.yaml:4 has the same name"}},
		{"-f absent.yaml -f bad", 1, []string{
			"absent.yaml: error: no such file", "bad/a.yaml:8: error: default/payments: spec.timeout: ", "bad/b.yaml:8: error: not valid YAML", "3 errors",
		}},
		{"-f good/package.json", 1, []string{"not a Kubernetes object"}},
		{"-f escape", 1, []string{"default/ [2J: metadata.name"}},
		{"-f others", 1, []string{"error: no policy found"}},
		{"", 1, []string{"-f PATH"}},
	} {
		var printed bytes.Buffer
		code := Run(t.Context(), "test", strings.Fields("kubectl-fusebox validate "+c.args), &printed, &printed)
		for _, want := range c.wants {
			if code != c.code || !strings.Contains(printed.String(), want) {
				t.Errorf("%s: got %d and\n%swant %d and %q", c.args, code, &printed, c.code, want)
			}
		}
	}
}

func TestValidateAsJSON(t *testing.T) {
	var printed bytes.Buffer
	command := NewCommand("test")
	command.SetArgs(strings.Fields("validate -f - -o json"))
	command.SetIn(strings.NewReader(payments + "  mode: observe\n"))
	command.SetOut(&printed)
	failure := command.Execute()

	var report validate.Report
	if err := json.Unmarshal(printed.Bytes(), &report); err != nil || failure == nil || report.Errors != 1 {
		t.Fatalf("got %s, %v and %v", &printed, failure, err)
	}
	got := report.Findings[0]
	want := validate.Finding{Severity: "error", File: "standard input", Line: 8, Policy: "default/payments", Field: "spec.mode", Message: got.Message}
	if got != want || !strings.Contains(got.Message, `"Observe"`) {
		t.Errorf("got %+v", got)
	}
}
