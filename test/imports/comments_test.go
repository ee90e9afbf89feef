package imports

import (
	"go/parser"
	"go/token"
	"path/filepath"
	"slices"
	"testing"
)

// A newcomer finds where a change goes from the package comments. With two, go doc joins them in the order of their files.
func TestEveryPackageHasOneComment(t *testing.T) {
	for _, p := range listPackages(t) {
		// A suite that has no other code keeps its comment in a test file.
		inCode, inTests := commentedFiles(t, p.Dir, p.GoFiles), commentedFiles(t, p.Dir, slices.Concat(p.TestGoFiles, p.XTestGoFiles))
		switch all := slices.Concat(inCode, inTests); {
		case len(all) != 1:
			t.Errorf("%s has %d package comments %v: write exactly one", p.path(), len(all), all)
		case len(inCode) == 0 && len(p.GoFiles) > 0:
			t.Errorf("%s has its package comment in %s, where go doc does not look", p.path(), all[0])
		}
	}
}

func commentedFiles(t *testing.T, folder string, names []string) (commented []string) {
	t.Helper()
	for _, name := range names {
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(folder, name), nil, parser.PackageClauseOnly|parser.ParseComments)
		if err != nil {
			t.Fatal(err)
		}
		if file.Doc.Text() != "" {
			commented = append(commented, name)
		}
	}
	return commented
}
