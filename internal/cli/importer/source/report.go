package source

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
)

const (
	maxFaults     = 10
	maxLineLength = 1000
)

// Report gathers what the user must hear: notes, which leave the import standing, and faults, which stop it.
type Report struct {
	// Notes are single lines that are safe for a terminal, without repeats.
	Notes  []string
	faults []string
	seen   map[string]bool
}

// Note says what became of a subject, and what to do about it.
func (r *Report) Note(subject, format string, args ...any) { r.add(&r.Notes, subject, format, args) }

// Fault records input that cannot be read without a guess.
func (r *Report) Fault(subject, format string, args ...any) { r.add(&r.faults, subject, format, args) }

// Err returns the first few faults as one line.
func (r *Report) Err() error {
	switch {
	case len(r.faults) == 0:
		return nil
	case len(r.faults) > maxFaults:
		return fmt.Errorf("%s; and %d more", strings.Join(r.faults[:maxFaults], "; "), len(r.faults)-maxFaults)
	}
	return errors.New(strings.Join(r.faults, "; "))
}

func (r *Report) add(lines *[]string, subject, format string, args []any) {
	line := strings.Map(func(c rune) rune {
		if unicode.IsPrint(c) {
			return c
		}
		return ' '
	}, fmt.Sprintf("%.*s: %.*s", maxLineLength, subject, maxLineLength, fmt.Sprintf(format, args...)))
	if r.seen == nil {
		r.seen = map[string]bool{}
	}
	if !r.seen[line] {
		r.seen[line] = true
		*lines = append(*lines, line)
	}
}
