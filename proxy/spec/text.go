package spec

import (
	"strings"
	"unicode"
)

// OneLine makes someone's text, such as an override's reason, safe to print in another person's terminal.
func OneLine(text string) string {
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " ")
}
