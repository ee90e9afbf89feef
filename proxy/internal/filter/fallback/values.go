package fallback

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"net/url"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/match"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// A value is cut to this many bytes before it is escaped. With spec.MaxPlaceholders, that bounds a response.
const (
	maxBodyValue   = 1024
	maxHeaderValue = 256
)

// values is what one call gives a template's placeholders.
type values struct {
	request *protocol.Request
	match   match.Match
	reason  string
}

func (v values) fill(template spec.Template, maxValue int) []byte {
	var filled bytes.Buffer
	var scratch [256]byte
	for _, p := range template.Placeholders {
		text := v.reason
		if !p.Reason {
			value, _ := v.match.Key(scratch[:0], p.Key, v.request)
			text = string(truncate(value, maxValue))
		}
		filled.WriteString(p.Before)
		writeEscaped(&filled, p, text)
	}
	filled.WriteString(template.Tail)
	return filled.Bytes()
}

// truncate does not split a character.
func truncate(value []byte, limit int) []byte {
	if len(value) <= limit {
		return value
	}
	end := limit
	for end > limit-(utf8.UTFMax-1) && !utf8.RuneStart(value[end]) {
		end--
	}
	return value[:end]
}

func writeEscaped(to *bytes.Buffer, p spec.Placeholder, text string) {
	switch p.Escape {
	case spec.InJSONString, spec.AsJSONString:
		quoted, _ := json.Marshal(text) // A string always encodes.
		if p.Escape == spec.InJSONString {
			quoted = quoted[1 : len(quoted)-1]
		}
		to.Write(quoted)
	case spec.InMarkup:
		_ = xml.EscapeText(to, []byte(text)) // A buffer takes every write.
	case spec.InForm:
		to.WriteString(url.QueryEscape(text))
	case spec.InHeader:
		to.WriteString(percentEncode(text, p.Key.From == spec.FromPath))
	case spec.InPlainText:
		to.WriteString(strings.Map(printable, text))
	}
}

// percentEncode leaves nothing that a header could take for syntax: a list's comma, a cookie's semicolon, a URL's host.
// A normalised path keeps its slashes and the escapes that it has.
func percentEncode(text string, path bool) string {
	encoded := strings.ReplaceAll(url.QueryEscape(text), "+", "%20")
	if path {
		return strings.ReplaceAll(strings.ReplaceAll(encoded, "%2F", "/"), "%25", "%")
	}
	return encoded
}

// printable keeps a value from starting a line of its own, or steering a terminal.
func printable(r rune) rune {
	if unicode.IsControl(r) && r != '\t' {
		return utf8.RuneError
	}
	return r
}
