package match

import (
	"regexp"
	"slices"
	"strings"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// condition is one of a route's matches, with its path parsed.
type condition struct {
	spec.Match
	// pattern is the segments that a path must start with, and if whole is set, all of them.
	pattern          spec.PathPattern
	needsPath, whole bool
	regex            *regexp.Regexp
}

func newCondition(match spec.Match) (c condition, err error) {
	c = condition{Match: match, needsPath: true}
	switch {
	case match.Path != "":
		c.whole = true
		c.pattern, err = spec.ParsePath(match.Path)
	case match.PathPrefix != "":
		c.pattern, err = spec.ParsePathPrefix(match.PathPrefix)
	case match.GRPC != nil:
		c.whole = true
		c.pattern = spec.PathPattern{{Literal: match.GRPC.Service}, {Literal: match.GRPC.Method}}
	case match.PathRegex != "":
		var parsed spec.PathRegex
		if parsed, err = spec.ParsePathRegex(match.PathRegex); err == nil {
			c.pattern = wholeSegments(parsed.Prefix())
			c.regex, err = parsed.Compile()
		}
	default:
		c.needsPath = false
	}
	return c, err
}

// wholeSegments returns a and b for "/a/b/c", whose last segment may go on.
func wholeSegments(prefix string) (pattern spec.PathPattern) {
	segments := strings.Split(prefix, "/")
	for i := 1; i < len(segments)-1; i++ {
		pattern = append(pattern, spec.Segment{Literal: segments[i]})
	}
	return pattern
}

// holds tries the regular expression last, since it costs most.
func (c *condition) holds(r *Request, path, query []byte) bool {
	if len(c.Methods) > 0 && !slices.ContainsFunc(c.Methods, func(method string) bool { return method == string(r.Method) }) {
		return false
	}
	if c.GRPC != nil && !r.GRPC || c.needsPath && !c.matchesPath(path) {
		return false
	}
	for _, want := range c.Headers {
		if value, found := r.Header(want.Name); !found || string(value) != want.Value {
			return false
		}
	}
	for _, want := range c.Query {
		if raw, _, _, found := findParameter(query, want.Name); !found || !decodesTo(raw, want.Value) {
			return false
		}
	}
	return c.regex == nil || c.regex.Match(path)
}

func (c *condition) matchesPath(path []byte) bool {
	if len(path) == 0 {
		return false
	}
	for _, want := range c.pattern {
		var segment []byte
		segment, path = nextSegment(path)
		differs := want.Literal != "" && want.Literal != string(segment)
		if len(segment) == 0 || differs {
			return false
		}
	}
	return !c.whole || len(path) <= len("/")
}
