package collapse

import (
	"net/url"
	"strings"
)

// maxTargetBytes bounds a batch's path and query, well within what servers accept by default.
const maxTargetBytes = 4096

// target is a batch's path and query on either side of its keys.
type target struct{ before, after string }

// newTarget carries over the query that the members have in common, since it may shape their items.
func newTarget(batchPath string, query []byte) target {
	before, after, _ := strings.Cut(batchPath, "{{keys}}")
	switch {
	case len(query) == 0:
	case strings.Contains(batchPath, "?"):
		after += "&" + string(query)
	default:
		after += "?" + string(query)
	}
	return target{before, after}
}

// escape suits both a path and a query: in a path, + is not a space.
func escape(key string) string { return strings.ReplaceAll(url.QueryEscape(key), "+", "%20") }

// bytesForKeys is how many bytes the keys may take, each with a comma. The last one needs none.
func (t target) bytesForKeys() int { return maxTargetBytes - len(t.before) - len(t.after) + 1 }

func encodedSize(key string) int { return len(escape(key)) + 1 }

func (t target) with(keys []string) []byte {
	text := []byte(t.before)
	for i, key := range keys {
		if i > 0 {
			text = append(text, ',')
		}
		text = append(text, escape(key)...)
	}
	return append(text, t.after...)
}
