package validate

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
)

// An escaped backslash is matched too, so that what follows it is not taken for an escape.
var jsonOnlyEscape = regexp.MustCompile(`\\\\|\\/|\\u(?i:d[89ab]..)\\u(?i:d[c-f]..)`)

// jsonAsYAML makes a document of each value in a stream of JSON, such as jq prints. Other text is left as it is.
// No line moves, unless two values share one.
func jsonAsYAML(text []byte) []byte {
	var documents []byte
	for decoder := json.NewDecoder(bytes.NewReader(text)); ; {
		var value json.RawMessage
		from := int(decoder.InputOffset())
		if err := decoder.Decode(&value); errors.Is(err, io.EOF) {
			return unescaped(documents)
		} else if err != nil {
			return text
		}
		lines := bytes.Count(text[from:int(decoder.InputOffset())-len(value)], []byte("\n"))
		if from > 0 {
			lines = max(lines, 1) // A separator must begin its line.
		}
		documents = fmt.Appendf(documents, "%s--- %s", strings.Repeat("\n", lines), value)
	}
}

// unescaped writes out the escapes that JSON has and the YAML parser lacks: \/ and surrogate pairs.
func unescaped(text []byte) []byte {
	return jsonOnlyEscape.ReplaceAllFunc(text, func(escape []byte) []byte {
		var character string
		if json.Unmarshal([]byte(`"`+string(escape)+`"`), &character) != nil || character == `\` {
			return escape
		}
		return []byte(character)
	})
}
