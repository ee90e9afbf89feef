package spec

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// Fault is one thing that is wrong with a policy.
type Fault struct {
	// Field is a path within a CircuitBreakerPolicy's spec, such as routes[2].timeout. It is empty for the policy as a whole.
	Field string
	// Problem gives the cause and the cure. It reads on from the field's name, as in "is 0s: use 1ms to 24h", unless it is Standalone.
	Problem    string
	Standalone bool
}

func (f Fault) String() string {
	switch {
	case f.Field == "":
		return f.Problem
	case f.Standalone:
		return f.Field + ": " + f.Problem
	}
	return f.Field + " " + f.Problem
}

// Faults is the error of a policy that cannot be enforced.
type Faults []Fault

// maxPrintedFaults keeps the error short enough for a condition's message and a sidecar's report.
const maxPrintedFaults = 16

// Error returns the first few faults on one line, and counts the rest.
func (faults Faults) Error() string {
	var texts []string
	for _, fault := range faults[:min(len(faults), maxPrintedFaults)] {
		texts = append(texts, fault.String())
	}
	if rest := len(faults) - len(texts); rest > 0 {
		texts = append(texts, fmt.Sprintf("and %d more", rest))
	}
	return strings.Join(texts, "; ")
}

// Require adds a fault unless ok. It returns ok, for the checks that depend on this one.
func (faults *Faults) Require(ok bool, field, problem string, args ...any) bool {
	if !ok {
		*faults = append(*faults, Fault{Field: field, Problem: fmt.Sprintf(problem, args...)})
	}
	return ok
}

// RequireParsed adds the error of one of this package's Parse functions, if there is one.
func (faults *Faults) RequireParsed(field string, err error) bool {
	return faults.Require(err == nil, field, "%v", err)
}

// RequireLength adds a fault if text has too many characters.
func (faults *Faults) RequireLength(field, text string, most int) bool {
	n := utf8.RuneCountInString(text)
	return faults.Require(n <= most, field, "has %d characters: keep to %d", n, most)
}

// RequireName adds a fault unless name can be that of a query parameter. The CRD cannot bound a map's keys.
func (faults *Faults) RequireName(field, name string) bool {
	return faults.Require(name != "", field, "is missing a name: write one") && faults.RequireLength(field, name, MaxNameLength)
}

// RequireHeader adds a fault unless h, an entry of the map at field, can be written as a header.
func (faults *Faults) RequireHeader(field string, h NameValue) bool {
	return faults.RequireName(field, h.Name) &&
		faults.Require(isToken(h.Name), field, "has the name %q: use only letters, digits and marks such as - and _", h.Name) &&
		faults.Require(!hasControl(h.Value), EntryPath(field, h.Name), "holds a line break or another control character: write it on one line")
}

// Within returns the faults with their fields given from a block, for a reader who wrote only that block.
func (faults Faults) Within(block string) Faults {
	within := slices.Clone(faults)
	for i := range within {
		within[i].Field = strings.TrimPrefix(within[i].Field, block+".")
	}
	return within
}

// EntryPath names one value of a map as the API server does.
func EntryPath(field, name string) string { return fmt.Sprintf("%s[%.128s]", field, name) }

// ItemPath names one item of a list.
func ItemPath(field string, index int) string { return fmt.Sprintf("%s[%d]", field, index) }
