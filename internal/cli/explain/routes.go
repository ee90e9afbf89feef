package explain

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/fusebox-operator/fusebox/internal/controlplane/overview"
	"github.com/fusebox-operator/fusebox/proxy/match"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// SkippedRoute is why a call did not take a route.
type SkippedRoute struct {
	Route string `json:"route"`
	Why   string `json:"why"`
}

// chooseRoute takes a nil request for a connection.
func chooseRoute(routes []spec.Route, request *match.Request) (taken spec.Route, skipped []SkippedRoute) {
	taken = spec.Route{Name: spec.DefaultRoute}
	if request != nil {
		restoreHashedValues(routes, request)
		if i := match.NewMatcher(routes).Match(request).Index; i < len(routes) {
			taken = routes[i]
		}
	}
	for _, other := range routes {
		switch {
		case other.Name == taken.Name:
		case request == nil:
			skipped = append(skipped, SkippedRoute{other.Name, "a connection has no request to match"})
		case holds(request, other.Matches...):
			skipped = append(skipped, SkippedRoute{other.Name, "it matches too, but " + taken.Name + " comes first"})
		default:
			var unmet []string
			for _, m := range other.Matches {
				unmet = append(unmet, unmetParts(request, m))
			}
			skipped = append(skipped, SkippedRoute{other.Name, "it needs " + strings.Join(unmet, "; or ")})
		}
	}
	return taken, skipped
}

// restoreHashedValues puts back, of the values that the operator has hashed, those that the request has. The rest can match nothing.
func restoreHashedValues(routes []spec.Route, request *match.Request) {
	restore := func(wanted []spec.NameValue, from spec.KeySource) {
		for i, want := range wanted {
			value, _ := match.Match{}.Key(nil, spec.Key{From: from, Name: want.Name}, request)
			if want.Value == overview.Hash(value) {
				wanted[i].Value = string(value)
			}
		}
	}
	for _, r := range routes {
		for _, match := range r.Matches {
			restore(match.Headers, spec.FromHeader)
			restore(match.Query, spec.FromQuery)
		}
	}
}

func holds(request *match.Request, matches ...spec.Match) bool {
	return match.NewMatcher([]spec.Route{{Matches: matches}}).Match(request).Index == 0
}

// unmetParts names the parts of a match that fail, by trying each alone.
func unmetParts(request *match.Request, match spec.Match) string {
	var unmet []string
	try := func(part spec.Match, text string) {
		if !holds(request, part) {
			unmet = append(unmet, text)
		}
	}
	try(spec.Match{Methods: match.Methods}, "the method "+strings.Join(match.Methods, " or "))
	try(spec.Match{Path: match.Path}, "the path "+match.Path)
	try(spec.Match{PathPrefix: match.PathPrefix}, "a path under "+match.PathPrefix)
	try(spec.Match{PathRegex: match.PathRegex}, "a path that matches "+match.PathRegex)
	if grpc := match.GRPC; grpc != nil {
		try(spec.Match{GRPC: grpc}, fmt.Sprintf("a gRPC call to /%s/%s", cmp.Or(grpc.Service, "*"), cmp.Or(grpc.Method, "*")))
	}
	for _, header := range match.Headers {
		try(spec.Match{Headers: []spec.NameValue{header}}, "a matching header "+header.Name)
	}
	for _, parameter := range match.Query {
		try(spec.Match{Query: []spec.NameValue{parameter}}, "a matching query parameter "+parameter.Name)
	}
	return strings.Join(unmet, " and ")
}
