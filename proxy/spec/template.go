package spec

import (
	"fmt"
	"strings"
)

// MaxPlaceholders is for a fallback's headers and body together.
const MaxPlaceholders = 32

// Template is a fallback's body or header value, taken apart at its placeholders.
type Template struct {
	Placeholders []Placeholder
	// Tail is the text after the last of them.
	Tail string
}

// Placeholder is one {{...}}.
type Placeholder struct {
	// Before is the text since the placeholder before.
	Before string
	// Key is where the value is in the request, unless Reason says that the value is the Fusebox-Reason.
	Key    Key
	Reason bool
	Escape Escape
}

// Escape is how a value is written so that it stays text where its placeholder stands.
type Escape uint8

// InJSONString is for a placeholder between quotes, and AsJSONString for one that needs them added.
const (
	InPlainText Escape = iota
	InJSONString
	AsJSONString
	InMarkup
	InForm
	InHeader
)

// ParseHeaderValue reads the template of a header's value. An error reads on from the field's name.
func ParseHeaderValue(value string) (Template, error) {
	return parseTemplate(strings.Trim(value, " "), InHeader)
}

func parseTemplate(text string, escape Escape) (t Template, err error) {
	for {
		start := strings.Index(text, "{{")
		if start < 0 {
			t.Tail = text
			return t, nil
		}
		// Of a run of braces the last two open the placeholder, and the others are text.
		for strings.HasPrefix(text[start+1:], "{{") {
			start++
		}
		inside, rest, closed := strings.Cut(text[start+len("{{"):], "}}")
		if !closed {
			return Template{}, fmt.Errorf("has %.40q with no }} after it: close the placeholder", text[start:])
		}
		p, known := parsePlaceholder(strings.TrimSpace(inside))
		if !known {
			return Template{}, fmt.Errorf("has the unknown placeholder %.80q: use query.NAME, header.NAME, param.NAME, path or reason", inside)
		}
		if len(t.Placeholders) == MaxPlaceholders {
			return Template{}, fmt.Errorf("has too many placeholders: keep to %d", MaxPlaceholders)
		}
		p.Before, p.Escape = text[:start], escape
		t.Placeholders, text = append(t.Placeholders, p), rest
	}
}

func parsePlaceholder(inside string) (p Placeholder, known bool) {
	switch source, name, _ := strings.Cut(inside, "."); source {
	case "reason":
		return Placeholder{Reason: true}, inside == source
	case "path":
		return Placeholder{Key: Key{From: FromPath}}, inside == source
	case "header":
		return Placeholder{Key: Key{From: FromHeader, Name: name}}, isToken(name)
	case "param":
		return Placeholder{Key: Key{From: FromPathParam, Name: name}}, isToken(name)
	case "query":
		return Placeholder{Key: Key{From: FromQuery, Name: name}}, name != "" && !hasControl(name) && !strings.ContainsAny(name, ` "{}|`)
	}
	return p, false
}
