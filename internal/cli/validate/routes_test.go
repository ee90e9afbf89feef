package validate

import (
	"testing"

	"github.com/fusebox-operator/fusebox/proxy/match"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// The sidecar's own matcher is the judge, over every pair from a small world of matches and every request in it.
func TestAMatchIsCalledShadowedOnlyIfTheSidecarGivesItNoCall(t *testing.T) {
	var matches []spec.Match
	for _, match := range []spec.Match{
		{}, {Path: "/"}, {Path: "/a"}, {Path: "/a/b"}, {Path: "/{x}"}, {Path: "/a/{x}"}, {Path: "/{x}/b"}, {PathPrefix: "/"}, {PathPrefix: "/a"}, {PathPrefix: "/a/b"},
		{PathRegex: ".*"}, {PathRegex: "/a.*"}, {PathRegex: "/a/.*"}, {PathRegex: "/a/b|/b"}, {PathRegex: "/[ab]"}, {PathRegex: "(?i)/A/b"}, {PathRegex: "a/b"},
		{GRPC: &spec.GRPCMatch{}}, {GRPC: &spec.GRPCMatch{Service: "a"}}, {GRPC: &spec.GRPCMatch{Service: "a", Method: "b"}},
	} {
		post, either, header, query := match, match, match, match
		post.Methods, either.Methods = []string{"POST"}, []string{"GET", "POST"}
		header.Headers, query.Query = []spec.NameValue{{Name: "k", Value: "v"}}, []spec.NameValue{{Name: "k", Value: "v"}}
		matches = append(matches, match, post, either, header, query)
	}
	var calls []*match.Request
	for _, path := range []string{"*", "/", "/a", "/b", "/c", "/ab", "/a/b", "/A/b", "/a/c", "/b/b", "/a/b/c"} {
		for _, method := range []string{"GET", "PUT", "POST", "gRPC"} {
			for _, query := range []string{"", "?k=v"} {
				plain := match.Request{Method: []byte(method), Target: []byte(path + query)}
				if method == "gRPC" {
					plain.Method, plain.GRPC = []byte("POST"), true
				}
				headed := plain
				headed.Fields = []match.Field{{Name: []byte("K"), Value: []byte("v")}}
				calls = append(calls, &plain, &headed)
			}
		}
	}

	warned := 0
	for _, first := range matches {
		for _, second := range matches {
			if later := requestsOf("", second); !later.impossible && !requestsOf("", first).covers(later) {
				continue
			}
			warned++
			matcher := match.NewMatcher([]spec.Route{{Matches: []spec.Match{first}}, {Matches: []spec.Match{second}}})
			for _, request := range calls {
				if matcher.Match(request).Index == 1 {
					t.Fatalf("%s %s gets past %+v to %+v", request.Method, request.Target, first, second)
				}
			}
		}
	}
	if warned < 2*len(matches) {
		t.Errorf("only %d pairs were warned of", warned)
	}
}
