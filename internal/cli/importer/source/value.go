// Package source reads another system's files into values that remember whether they were used, so that
// every setting is either imported or reported.
package source

import (
	"fmt"
	"iter"
	"slices"
	"strings"
)

type shape int

const (
	scalar shape = iota
	mapping
	list
)

// Value is a scalar, a map or a list in a file. Nil is a value that is absent or null: every method takes it.
type Value struct {
	report   *Report
	parent   *Value
	name     string
	text     string
	shape    shape
	children []*Value
	nulls    []string
	// entered means that a child was asked for, and used that the whole value was imported or reported.
	entered, used bool
}

// Setting returns a scalar that stands alone, as one of a properties file does.
func (r *Report) Setting(key, text string) *Value { return &Value{report: r, name: key, text: text} }

// Name is the value's key in its map.
func (v *Value) Name() string { return v.name }

// Path says where the value is.
func (v *Value) Path() string {
	name := fmt.Sprintf("%.200s", v.name)
	switch {
	case v.parent == nil:
		return name
	case v.parent.shape == list:
		return v.parent.Path() + name
	}
	return v.parent.Path() + "." + name
}

// SetRoot makes this value the root of the paths in notes, under a name that the user knows.
func (v *Value) SetRoot(name string) { v.parent, v.name = nil, name }

// IsMap reports whether the value has fields.
func (v *Value) IsMap() bool { return v != nil && v.shape == mapping }

// IsList reports whether the value has items.
func (v *Value) IsList() bool { return v != nil && v.shape == list }

// Get follows keys down through maps.
func (v *Value) Get(keys ...string) *Value {
	for _, key := range keys {
		fields := v.Fields()
		i := slices.IndexFunc(fields, func(field *Value) bool { return field.name == key })
		if i < 0 {
			return nil
		}
		v = fields[i]
	}
	return v
}

// Has reports whether a map has any of the keys.
func (v *Value) Has(keys ...string) bool {
	return v.IsMap() && slices.ContainsFunc(v.children, func(field *Value) bool { return slices.Contains(keys, field.name) })
}

// Fields returns a map's values.
func (v *Value) Fields() []*Value { return v.enter(mapping, "a map of fields") }

// Nulls returns the keys of a YAML map that have no value, which Fields leaves out.
func (v *Value) Nulls() []string { return v.nulls }

// Items returns a list's values.
func (v *Value) Items() []*Value { return v.enter(list, "a list") }

func (v *Value) enter(wanted shape, called string) []*Value {
	if v == nil {
		return nil
	}
	if v.shape != wanted {
		v.Fault("write %s here", called)
		return nil
	}
	v.entered = true
	return v.children
}

// Skip marks a value as used without a note, as suits an identifier.
func (v *Value) Skip() {
	if v != nil {
		v.used = true
	}
}

// Note tells the user something about the value.
func (v *Value) Note(format string, args ...any) {
	if v != nil {
		v.report.Note(v.Path(), format, args...)
	}
}

// NotImported says that the value is not imported, and why.
func (v *Value) NotImported(format string, args ...any) {
	v.Skip()
	v.Note("not imported: "+format, args...)
}

// Fault stops the import, once the rest has been read.
func (v *Value) Fault(format string, args ...any) {
	if v != nil {
		v.used = true
		v.report.Fault(v.Path(), format, args...)
	}
}

// Unused yields the outermost values that nothing has read.
func (v *Value) Unused() iter.Seq[*Value] {
	return func(yield func(*Value) bool) { v.unused(yield) }
}

func (v *Value) unused(yield func(*Value) bool) bool {
	switch {
	case v == nil || v.used:
		return true
	case !v.entered:
		return yield(v)
	}
	return !slices.ContainsFunc(v.children, func(child *Value) bool { return !child.unused(yield) })
}

var foldedAway = strings.NewReplacer("-", "", "_", "")

// Fold spells a name so that camelCase, kebab-case and snake_case are equal.
func Fold(name string) string { return strings.ToLower(foldedAway.Replace(name)) }
