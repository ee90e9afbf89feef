package validate

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// unreachableRoutes finds the matches that hold for no call, or only for calls that an earlier route takes.
func unreachableRoutes(policy *spec.Policy) (warnings []Finding) {
	var earlier []requests
	for i, route := range policy.Routes {
		var own []requests
		var shadowed []Finding
		var shadowedBy []string
		for j, match := range route.Matches {
			field, picked := fmt.Sprintf("spec.routes[%d].matches[%d]", i, j), requestsOf(route.Name, match)
			own = append(own, picked)
			if picked.impossible {
				warnings = append(warnings, warning(UnreachableRoute, field+".pathRegex",
					"it must match the whole path, and every path starts with /: start it with / or .*"))
			} else if k := slices.IndexFunc(earlier, func(other requests) bool { return other.covers(picked) }); k >= 0 {
				shadowedBy = append(shadowedBy, earlier[k].route)
				shadowed = append(shadowed, warning(UnreachableRoute, field,
					"route %s comes first and takes all of these calls: move route %s above it, or remove this match", earlier[k].route, route.Name))
			}
		}
		if len(shadowed) == len(route.Matches) {
			shadowed = []Finding{warning(UnreachableRoute, fmt.Sprintf("spec.routes[%d]", i),
				"route %s gets no call, because the first match wins: move it above %s",
				route.Name, strings.Join(slices.Compact(slices.Sorted(slices.Values(shadowedBy))), " and "))}
		}
		earlier, warnings = append(earlier, own...), append(warnings, shadowed...)
	}
	return warnings
}

// requests is what one match picks.
type requests struct {
	spec.Match
	route string
	// segments is what their paths start with, and if whole is set, all of them. One with no Literal is any.
	segments        spec.PathPattern
	needPath, whole bool
	regex           *regexp.Regexp
	impossible      bool
}

// requestsOf takes a match that has compiled, so nothing here can fail.
func requestsOf(route string, match spec.Match) requests {
	r := requests{Match: match, route: route, needPath: true}
	switch {
	case match.Path != "":
		r.segments, _ = spec.ParsePath(match.Path)
		r.whole = true
	case match.PathPrefix != "":
		r.segments, _ = spec.ParsePathPrefix(match.PathPrefix)
	case match.GRPC != nil:
		r.segments, r.whole = spec.PathPattern{{Literal: match.GRPC.Service}, {Literal: match.GRPC.Method}}, true
	case match.PathRegex != "":
		parsed, _ := spec.ParsePathRegex(match.PathRegex)
		r.regex, _ = parsed.Compile()
		parts := strings.Split(parsed.Prefix(), "/")
		r.impossible = parts[0] != ""
		for i := 1; i < len(parts)-1; i++ {
			r.segments = append(r.segments, spec.Segment{Literal: parts[i]})
		}
	default:
		r.needPath = false
	}
	return r
}

// covers reports whether every one of other's requests is certain to be among r's.
func (r requests) covers(other requests) bool {
	methods := other.Methods
	if other.GRPC != nil {
		methods = []string{"POST"}
	}
	sameHeader := func(a, b spec.NameValue) bool { return strings.EqualFold(a.Name, b.Name) && a.Value == b.Value }
	coversMethods := len(r.Methods) == 0 || len(methods) > 0 && subset(methods, r.Methods, equal)
	coversValues := subset(r.Headers, other.Headers, sameHeader) && subset(r.Query, other.Query, equal)
	coversProtocol := r.GRPC == nil || other.GRPC != nil
	return coversMethods && coversValues && coversProtocol && r.coversPaths(other)
}

func (r requests) coversPaths(other requests) bool {
	switch {
	case !r.needPath:
		return true
	case !other.needPath:
		return false
	case r.regex != nil:
		onePath := other.whole && !slices.ContainsFunc(other.segments, func(s spec.Segment) bool { return s.Literal == "" })
		return onePath && r.regex.MatchString(other.segments.Normal()) || slices.Contains([]string{other.PathRegex, ".*", "/.*"}, r.PathRegex)
	case len(other.segments) < len(r.segments), r.whole && (!other.whole || len(other.segments) > len(r.segments)):
		return false
	}
	return slices.EqualFunc(r.segments, other.segments[:len(r.segments)], func(own, others spec.Segment) bool {
		return own.Literal == "" || own.Literal == others.Literal
	})
}

func subset[Item any](part, whole []Item, same func(a, b Item) bool) bool {
	return !slices.ContainsFunc(part, func(item Item) bool {
		return !slices.ContainsFunc(whole, func(other Item) bool { return same(item, other) })
	})
}

func equal[Item comparable](a, b Item) bool { return a == b }
