package docs_test

import (
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
)

// The tests of api/v1alpha1 apply examples/*.yaml to an API server. Any other file there needs an end-to-end spec that names it.
func TestEveryExampleIsListedAndApplied(t *testing.T) {
	tree := os.DirFS("../..")
	read := func(name string) []byte {
		content, err := fs.ReadFile(tree, name)
		if err != nil {
			t.Fatal(err)
		}
		return content
	}
	var listed []string
	for _, page := range pagesIn(t, tree) {
		for _, link := range parse(read(page)).links {
			listed = append(listed, path.Join(path.Dir(page), link))
		}
	}
	specs, _ := fs.Glob(tree, "test/e2e/*_test.go")
	err := fs.WalkDir(tree, "examples", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		if !slices.Contains(listed, name) {
			t.Errorf("%s: link to it from a page of the manual", name)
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
