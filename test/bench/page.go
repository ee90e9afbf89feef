//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/fusebox-operator/fusebox/test/internal/measure"
)

const (
	pagePath  = "docs/internals/benchmarks.md"
	chartPath = "docs/internals/benchmarks.svg"
)

// writeDocs replaces the chart, and the part of the page between the markers.
func writeDocs(report, chart string) error {
	if err := os.WriteFile(chartPath, []byte(chart), 0o644); err != nil {
		return err
	}
	picture := fmt.Sprintf("![CPU, added latency and memory of Fusebox and its peers](%s)", filepath.Base(chartPath))
	return measure.WriteFigures(pagePath, "sidecar", picture+"\n\n"+report)
}
