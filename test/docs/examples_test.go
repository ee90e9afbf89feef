package docs_test

import (
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
)

// test/refused applies examples/*.yaml to an API server. Any other file there needs an end-to-end spec that names it.
func TestEveryExampleIsListedAndApplied(t *testing.T) {
	tree := os.DirFS("../..")
	read := func(name string) []byte {
		content, err := fs.ReadFile(tree, name)
		if err != nil {
			t.Fatal(err)
		}
		return content
	}
	listed := parse(read("docs/getting-started.md")).links
	specs, _ := fs.Glob(tree, "test/e2e/*_test.go")
	err := fs.WalkDir(tree, "examples", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		if !slices.Contains(listed, "../"+name) {
			t.Errorf("%s: link to it from docs/getting-started.md", name)
		}
		submitted, _ := path.Match("examples/*.yaml", name)
		if !submitted && !slices.ContainsFunc(specs, func(spec string) bool { return strings.Contains(string(read(spec)), name) }) {
			t.Errorf("%s: no test applies it", name)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}
