// Package docs_test checks that every link in the manual leads somewhere. Links to other sites are not followed.
// The manifests that it shows are checked by the tests of api/v1alpha1, which have an API server.
package docs_test

import (
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"
)

var (
	htmlLink    = regexp.MustCompile(`<(?:a|img|source)\b[^>]*\b(?:href|src|srcset)="([^"]*)"`)
	notInAnchor = regexp.MustCompile(`[^\pL\pN_ -]`)
)

type page struct{ links, anchors []string }

func parse(source []byte) (p page) {
	document := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
	repeats := map[string]int{}
	visit(document, func(node ast.Node) {
		switch node := node.(type) {
		case *ast.Link:
			p.links = append(p.links, string(node.Destination))
		case *ast.Image:
			p.links = append(p.links, string(node.Destination))
		case *ast.HTMLBlock:
			p.addHTML(node.Lines().Value(source))
		case *ast.RawHTML:
			p.addHTML(node.Segments.Value(source))
		case *ast.Heading:
			anchor := anchorOf(node, source)
			if repeats[anchor]++; repeats[anchor] > 1 {
				anchor = fmt.Sprint(anchor, "-", repeats[anchor]-1)
			}
			p.anchors = append(p.anchors, anchor)
		}
	})
	return p
}

func (p *page) addHTML(html []byte) {
	for _, link := range htmlLink.FindAllSubmatch(html, -1) {
		p.links = append(p.links, string(link[1]))
	}
}

// anchorOf names a heading as GitHub does.
func anchorOf(heading ast.Node, source []byte) string {
	var words strings.Builder
	visit(heading, func(node ast.Node) {
		if node, ok := node.(*ast.Text); ok {
			words.Write(node.Value(source))
		}
	})
	return strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(words.String()), ""), " ", "-")
}

func visit(node ast.Node, do func(ast.Node)) {
	do(node)
	for child := node.FirstChild(); child != nil; child = child.NextSibling() {
		visit(child, do)
	}
}

// pagesIn names the README, and every page in docs and its folders.
func pagesIn(t *testing.T, tree fs.FS) []string {
	names := []string{"README.md"}
	err := fs.WalkDir(tree, "docs", func(name string, _ fs.DirEntry, err error) error {
		if path.Ext(name) == ".md" {
			names = append(names, name)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return names
}

// faults names each broken link, and each page that cannot be reached from the README.
func faults(t *testing.T, tree fs.FS) (found []string) {
	pages := map[string]page{}
	for _, name := range pagesIn(t, tree) {
		source, err := fs.ReadFile(tree, name)
		if err != nil {
			t.Fatal(err)
		}
		pages[name] = parse(source)
	}
	leadsTo := map[string][]string{}
	for name, from := range pages {
		for _, link := range from.links {
			parsed, err := url.Parse(link)
			if err != nil {
				found = append(found, fmt.Sprintf("%s: %s is no URL", name, link))
				continue
			}
			target := name
			if parsed.Path != "" {
				target = path.Join(path.Dir(name), parsed.Path)
			}
			switch _, err := fs.Stat(tree, target); {
			case parsed.IsAbs():
			case err != nil:
				found = append(found, fmt.Sprintf("%s: %s leads to no file", name, link))
			case parsed.Fragment != "" && !slices.Contains(pages[target].anchors, parsed.Fragment):
				found = append(found, fmt.Sprintf("%s: %s leads to no heading", name, link))
			default:
				leadsTo[name] = append(leadsTo[name], target)
			}
		}
	}
	for queue := []string{"README.md"}; len(queue) > 0; queue = queue[1:] {
		if _, unseen := pages[queue[0]]; unseen {
			delete(pages, queue[0])
			queue = append(queue, leadsTo[queue[0]]...)
		}
	}
	for name := range pages {
		found = append(found, name+": no link leads here from the README")
	}
	slices.Sort(found)
	return found
}

func TestTheManualsLinks(t *testing.T) {
	for _, fault := range faults(t, os.DirFS("../..")) {
		t.Error(fault)
	}
}

func TestEachKindOfBrokenLinkIsFound(t *testing.T) {
	got := faults(t, fstest.MapFS{
		"README.md": {Data: []byte("[a](docs/a.md#the-top-command-twice-1) [b](docs/a.md#gone) [c](https://example.com/#x) [d](docs)\n" +
			"`[code](none.md)` <img src=\"none.png\">\n\n| x |\n|---|\n| ![e](none.svg) |\n")},
		"docs/a.md":            {Data: []byte("# The `top` command, twice\n## The `top` command, twice\n```sh\n# comment\n```\n[f](#comment) [g](../README.md)\n")},
		"docs/folder/alone.md": {Data: []byte("# Alone\n[h](#alone)\n")},
	})
	want := []string{
		"README.md: docs/a.md#gone leads to no heading", "README.md: none.png leads to no file", "README.md: none.svg leads to no file",
		"docs/a.md: #comment leads to no heading", "docs/folder/alone.md: no link leads here from the README",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
