// Package measure is what the benchmark and the scale run share: a process's CPU and memory, and tables of figures.
package measure

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"unicode/utf8"
)

// WriteFigures replaces the part of a page between the markers that name the subject.
func WriteFigures(path, subject, figures string) error {
	startMarker := "<!-- " + subject + " figures: start -->"
	endMarker := "<!-- " + subject + " figures: end -->"
	page, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	before, rest, _ := strings.Cut(string(page), startMarker)
	_, after, found := strings.Cut(rest, endMarker)
	if !found {
		return fmt.Errorf("%s has no place for the figures: add the lines %s and %s", path, startMarker, endMarker)
	}
	return os.WriteFile(path, []byte(before+startMarker+"\n\n"+figures+"\n"+endMarker+after), 0o644)
}

// Table pads rows into columns. Those after the first textColumns hold numbers, and align right.
func Table(rows [][]string, textColumns int) string {
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	var rule []string
	for i, width := range widths {
		if i < textColumns {
			rule, widths[i] = append(rule, strings.Repeat("-", width)), -width // A negative width pads on the right.
		} else {
			rule = append(rule, strings.Repeat("-", width-1)+":")
		}
	}
	var text strings.Builder
	for _, row := range slices.Insert(rows, 1, rule) {
		for i, cell := range row {
			fmt.Fprintf(&text, "| %*s ", widths[i], cell)
		}
		text.WriteString("|\n")
	}
	return text.String()
}
