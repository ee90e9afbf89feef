// Package imports holds the test of which package may depend on which.
package imports

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/fusebox-operator/fusebox/"

// A name stands for a package and all below it. Ours are given from the module's root, with "./".
var rules = []struct {
	packages, mayNotReach, except string
	because                       string
}{
	{
		"./proxy ./cmd/fusebox-proxy", "k8s.io sigs.k8s.io ./api ./controllers ./internal google.golang.org/grpc github.com/prometheus github.com/go-json-experiment net/http/httputil",
		"./internal/hystrix", "the sidecar is in every pod, so it stays small and never talks to the API server",
	},
	{
		"./proxy/http1 ./proxy/http2 ./proxy/tcp ./proxy/goaway ./proxy/link ./proxy/call", "./proxy/stage ./proxy/breaker ./proxy/targets",
		"", "a relay knows no rule",
	},
	{"./proxy/pipeline ./proxy/targets", "./proxy/http1 ./proxy/http2 ./proxy/link ./proxy/sock", "", "a stage knows no protocol"},
	{"./proxy/breaker ./proxy/limit", "net ./proxy/call ./proxy/uptime", "net/netip net/url", "an algorithm does no I/O and is told the time"},
	{"./cmd/fusebox-operator ./controllers", "./proxy", "./proxy/spec", "the operator and the sidecar share only the wire's types"},
	{"./api", "./controllers ./internal k8s.io/client-go/rest", "", "other programs import the types, and should not get the operator with them"},
	{
		"./controllers/compile ./controllers/resolve", "./controllers",
		"./controllers/compile ./controllers/resolve", "they are pure, so the plugin can use them with no cluster",
	},
	{
		"./controllers/rules ./controllers/reports ./controllers/traffic ./controllers/fleet", "./controllers/feed ./controllers/status ./controllers/overview",
		"", "a store knows none of its users",
	},
	{"./controllers/status", "./controllers/feed ./controllers/overview", "", "status is decided from the facts that it is given"},
	{"./cmd/kubectl-fusebox", "./proxy/sock ./proxy/capture ./internal/operator", "", "the plugin also runs on macOS and Windows"},
	{"./cmd", "./test ./internal/testenv testing", "", "no program ships with its tests' parts"},
}

func under(path, names string) bool {
	return slices.ContainsFunc(strings.Fields(strings.ReplaceAll(names, "./", module)), func(name string) bool {
		return path == name || strings.HasPrefix(path, name+"/")
	})
}

func TestAllowedImports(t *testing.T) {
	list := exec.CommandContext(t.Context(), "go", "list", "-f", "{{.Dir}}\t{{.ImportPath}}{{range .Deps}} {{.}}{{end}}", module+"...")
	list.Env = append(os.Environ(), "GOOS=linux")
	listing, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	reaches := map[string][]string{}
	for line := range strings.Lines(string(listing)) {
		folder, names, _ := strings.Cut(line, "\t")
		paths := strings.Fields(names)
		reaches[paths[0]] = paths[1:]
		// Reading the folder is what tells go test that an edit there outdates its cached result.
		if _, err := os.ReadDir(folder); err != nil {
			t.Fatal(err)
		}
	}
	for _, rule := range rules {
		for name := range strings.FieldsSeq(rule.packages) {
			found := false
			for path, dependencies := range reaches {
				if !under(path, name) {
					continue
				}
				found = true
				for _, dependency := range dependencies {
					if under(dependency, rule.mayNotReach) && !under(dependency, rule.except) {
						t.Errorf("%s reaches %s, but %s", path, dependency, rule.because)
					}
				}
			}
			if !found {
				t.Errorf("there is no package %s", name)
			}
		}
	}
}
