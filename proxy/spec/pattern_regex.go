package spec

import (
	"fmt"
	"regexp"
	"regexp/syntax"
	"strings"
	"unicode/utf8"
)

// Limits on regular expressions, in about the instructions that they compile to, which is what costs time and memory.
const (
	MaxRegexSize       = 2000
	MaxPolicyRegexSize = 20_000
)

// PathRegex is a match's pathRegex, parsed but not yet compiled.
type PathRegex struct{ tree *syntax.Regexp }

// ParsePathRegex reads an RE2 expression. An error reads on from the field's name.
func ParsePathRegex(expression string) (PathRegex, error) {
	// A dot takes a newline too, or %0A would lead a request past its route.
	tree, err := syntax.Parse(expression, syntax.Perl|syntax.DotNL)
	if err != nil {
		return PathRegex{}, fmt.Errorf("is not valid (%.160q): use RE2 syntax, which has no lookaround or backreferences",
			strings.TrimPrefix(err.Error(), "error parsing regexp: "))
	}
	if size := regexSize(tree); size > MaxRegexSize {
		return PathRegex{}, fmt.Errorf("expands to %d instructions, and the limit is %d: use + or * in place of large counts", size, MaxRegexSize)
	}
	return PathRegex{tree}, nil
}

// Compile returns the expression, anchored at both ends.
func (r PathRegex) Compile() (*regexp.Regexp, error) {
	// The tree's own spelling is wrapped, because the user's may end inside \Q.
	return regexp.Compile(`\A(?:` + r.tree.String() + `)\z`)
}

// Prefix returns text that every matching path starts with.
func (r PathRegex) Prefix() string {
	first := r.tree
	if first.Op == syntax.OpConcat {
		if first = r.tree.Sub[0]; first.Op == syntax.OpBeginText {
			first = r.tree.Sub[1]
		}
	}
	if first.Op != syntax.OpLiteral || first.Flags&syntax.FoldCase != 0 {
		return ""
	}
	// The replacement character also matches any byte that is not UTF-8.
	prefix, _, _ := strings.Cut(string(first.Rune), string(utf8.RuneError))
	return prefix
}

// regexSize is reckoned from the tree, so that an oversized expression is refused before memory is spent on it.
func regexSize(tree *syntax.Regexp) int {
	size := 1
	for _, sub := range tree.Sub {
		size += regexSize(sub)
	}
	switch tree.Op {
	case syntax.OpLiteral:
		return len(tree.Rune)
	case syntax.OpCharClass:
		const runesPerInstruction = 16
		return 1 + len(tree.Rune)/runesPerInstruction
	case syntax.OpRepeat:
		return size * max(1, tree.Min, tree.Max)
	default:
		return size
	}
}
