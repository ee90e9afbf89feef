package entrance

import (
	"strings"

	"github.com/fusebox-operator/fusebox/proxy/match"
)

// Normalize returns a limit's entrance in the form in which a request's path is matched.
func Normalize(prefix string) string { return string(match.Path(nil, []byte(prefix))) }

// Within reports whether a call with that entrance was made for a path under prefix, which is normalized.
func Within(name, prefix string) bool { return within(name, prefix) }

func within[Path string | []byte](path Path, prefix string) bool {
	end := len(prefix)
	return len(path) >= end && string(path[:end]) == prefix && (len(path) == end || path[end] == '/' || prefix == Root)
}

// commonPrefix returns the whole segments that two names start with.
func commonPrefix(a, b string) string {
	for !within(b, a) {
		a = a[:max(len(Root), strings.LastIndexByte(a, '/'))]
	}
	return a
}
