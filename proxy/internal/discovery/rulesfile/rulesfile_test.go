package rulesfile_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/fusebox-operator/fusebox/proxy/internal/discovery/rulesfile"
	"github.com/fusebox-operator/fusebox/proxy/spec"
	"github.com/fusebox-operator/fusebox/proxy/spec/spectest"
)

func read(t *testing.T, content string) (spec.Policy, error) {
	path := filepath.Join(t.TempDir(), "rules.json")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return (&rulesfile.File{Path: path}).Read()
}

func clean() string {
	text, _ := json.MarshalIndent(spectest.Smallest(), "", "  ")
	return string(text)
}

func TestAFileAsPeopleSaveIt(t *testing.T) {
	powerShell, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean())
	for _, content := range []string{clean(), "\ufeff" + clean(), strings.ReplaceAll(clean()+"\n\n", "\n", " \r\n"), powerShell} {
		if policy, err := read(t, content); err != nil || !reflect.DeepEqual(policy, spectest.Smallest()) {
			t.Errorf("%.40q gave %+v, %v", content, policy, err)
		}
	}
}

func TestAWrongFileIsRefusedWithTheCause(t *testing.T) {
	edited := func(from, to string) string { return strings.Replace(clean(), from, to, 1) }
	for content, want := range map[string]string{
		"":                                     "kubectl-fusebox compile",
		"apiVersion: fusebox.dev/v1alpha1":     "kubectl-fusebox compile",
		clean() + clean():                      "more than one policy",
		strings.Repeat(" ", 1<<20) + clean():   "over 1 MiB",
		edited(`"version": 1`, `"version": 2`): "version is 2, but this sidecar reads version 1",
		edited(`"probes"`, `"probe"`):          `unknown field "probe"`,
		edited(`"3s"`, `"3"`):                  `"3" is not a duration`,
		edited(`"UNKNOWN"`, `"LOST"`):          `"LOST" is not a gRPC code`,
		edited(`"10s"`, `"1ms"`):               "breaker.window is 1ms: use 100ms to 24h",
		edited(`payments"`, `a\r\nX: y"`):      "must be namespace/name",
	} {
		if _, err := read(t, content); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want one with %q", err, want)
		}
	}
}

func TestOnlyACountWrittenAsZeroRefusesAll(t *testing.T) {
	with := func(fields string) string { return strings.Replace(clean(), "{", "{"+fields+",", 1) }
	limit := func(fields string) string { return `"rateLimits": [{"name": "l", "concurrent": true` + fields + `}]` }
	if policy, err := read(t, with(limit(`, "count": 0`))); err != nil || policy.RateLimits[0].Count != 0 {
		t.Errorf("got %+v, %v", policy, err)
	}
	for fields, want := range map[string]string{
		limit(``):                "rateLimits[0].count is missing",
		limit(`, "count": null`): "rateLimits[0].count is missing",
		limit(`, "count": 1, "key": {"from": "Path"}, "exceptions": [{"key": "1"}]`): "rateLimits[0].exceptions[0].count is missing",
		`"routes": [{"name": "r", "matches": [{}], ` + limit(``) + `}]`:              "routes[0].rateLimits[0].count is missing",
	} {
		if _, err := read(t, with(fields)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want one with %q", err, want)
		}
	}
}
