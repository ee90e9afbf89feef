package install

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
)

const (
	root  = "../.."
	chart = "config"
)

// run returns what a command prints in the checkout, or its stderr as the error.
func run(stdin, program string, args ...string) (string, error) {
	var stderr strings.Builder
	command := exec.Command(program, args...)
	command.Dir, command.Stdin, command.Stderr = root, strings.NewReader(stdin), &stderr
	output, err := command.Output()
	if err != nil {
		err = errors.Join(err, errors.New(stderr.String()))
	}
	return string(output), err
}

func fetcher(name string) func(*testing.T) string {
	fetch := sync.OnceValues(func() (string, error) { return run("", "hack/fetch", name) })
	return func(t *testing.T) string {
		t.Helper()
		path, err := fetch()
		if err != nil && os.Getenv("CI") == "true" {
			t.Fatal(err)
		} else if err != nil {
			t.Skipf("make `hack/fetch %s` work, most simply by installing micromamba: %v", name, err)
		}
		return strings.TrimSpace(path)
	}
}

var helm, controlPlane = fetcher("helm"), fetcher("control-plane")

func template(t *testing.T, chart, values string, flags ...string) (string, error) {
	t.Helper()
	args := []string{"template", "fusebox", chart, "--namespace=fusebox-system", "--kube-version=1.30.0", "--values=-"}
	return run(values, helm(t), append(args, flags...)...)
}

// manifest holds objects by "Kind namespace/name".
type manifest map[string]*unstructured.Unstructured

func render(t *testing.T, chart, values string) manifest {
	t.Helper()
	text, err := template(t, chart, values)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return parse(t, text)
}

func parse(t *testing.T, text string) manifest {
	t.Helper()
	g, objects := NewWithT(t), manifest{}
	for documents := yaml.NewYAMLToJSONDecoder(strings.NewReader(text)); ; {
		object := &unstructured.Unstructured{}
		err := documents.Decode(&object.Object)
		if errors.Is(err, io.EOF) {
			return objects
		}
		g.Expect(err).NotTo(HaveOccurred())
		if object.Object != nil {
			key := object.GetKind() + " " + object.GetNamespace() + "/" + object.GetName()
			g.Expect(objects).NotTo(HaveKey(key))
			objects[key] = object
		}
	}
}

func read(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(root + "/" + name)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return string(content)
}
