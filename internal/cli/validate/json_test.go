package validate

import (
	"fmt"
	"strings"
	"testing"
)

func TestJSONMayHaveEscapesThatYAMLLacks(t *testing.T) {
	const text = `{"apiVersion": "fusebox.dev\/v1alpha1", "kind": "CircuitBreakerPolicy", "metadata": {"annotations": {"a": "\uD83D\ude00 \\/ \u0022"}}}`
	manifests, err := Read(strings.NewReader(text), "shop")
	if err != nil || len(manifests) != 1 {
		t.Fatalf("got %d policies and %v", len(manifests), err)
	}
	if got, want := manifests[0].object.GetAnnotations()["a"], `😀 \/ "`; got != want {
		t.Errorf("the annotation is %q, want %q", got, want)
	}
}

func TestJSONMayBeAStreamOfValues(t *testing.T) {
	policy := func(name, timeout string) string {
		return fmt.Sprintf(`{"apiVersion": "fusebox.dev/v1alpha1", "kind": "CircuitBreakerPolicy", "metadata": {"name": %q},`+"\n\t"+
			`"spec": {"target": {"service": %[1]q}, "timeout": %q}}`, name, timeout)
	}
	report := Check(strings.NewReader("\n" + policy("a", "1s") + "\r\n\r\n  " + policy("b", "1") + policy("c", "1s") + "\n"))
	if report.Policies != 3 || len(report.Findings) != 1 || report.Findings[0].Line != 6 || report.Findings[0].Policy != "default/b" {
		t.Errorf("got %d policies and %v, want 3 and a fault of default/b on line 6", report.Policies, report.Findings)
	}
}

func TestAnEmptyListMayHaveNullItems(t *testing.T) {
	const list = `{"apiVersion": "fusebox.dev/v1alpha1", "kind": "CircuitBreakerPolicyList", "items": null}`
	report := Check(strings.NewReader(list + "\n---\n" + head + "metadata: {name: a}\nspec: {target: {service: a}}\n"))
	if report.Policies != 1 || len(report.Findings) != 0 {
		t.Errorf("got %d policies and %v", report.Policies, report.Findings)
	}
}
