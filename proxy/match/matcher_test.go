package match

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

func TestMain(m *testing.M) {
	// Defaults that the command line can still override.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "500"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// request reads "GET /a" and headers such as "X-Tenant: a". The method GRPC makes a gRPC call.
func request(line string, headers ...string) *Request {
	method, target, _ := strings.Cut(line, " ")
	r := &Request{Method: []byte(method), Target: []byte(target), Authority: []byte("payments")}
	if method == "GRPC" {
		r.Method, r.GRPC = []byte("POST"), true
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Fields = append(r.Fields, Field{Name: []byte(name), Value: []byte(value)})
	}
	return r
}

func matcherOf(matches ...spec.Match) *Matcher {
	var routes []spec.Route
	for _, match := range matches {
		routes = append(routes, spec.Route{Matches: []spec.Match{match}})
	}
	return NewMatcher(routes)
}

func pair(name, value string) []spec.NameValue { return []spec.NameValue{{Name: name, Value: value}} }

func TestEachKindOfMatch(t *testing.T) {
	for _, c := range []struct {
		match   spec.Match
		yes, no []string
	}{
		{spec.Match{}, []string{"GET /", "OPTIONS *", "CONNECT a:443", "GRPC /s/m"}, nil},
		{spec.Match{Methods: []string{"GET", "PUT"}}, []string{"GET /a", "PUT /"}, []string{"HEAD /a", "get /a"}},
		{spec.Match{Path: "/"}, []string{"GET /", "GET /a/..", "GET http://a"}, []string{"GET /a", "OPTIONS *"}},
		{spec.Match{Path: "/a/b/"}, []string{"GET /a/b", "GET //a/x/../%62/?c"}, []string{"GET /a", "GET /a/b/c", "GET /a%2Fb", "GET /A/b"}},
		{spec.Match{Path: "/users/{id}"}, []string{"GET /users/1", "GET /users/a%2Fb/"}, []string{"GET /users", "GET /users//", "GET /users/1/a", "GET /users/.."}},
		{spec.Match{Path: "/caf%C3%A9/商品/a%2fb"}, []string{"GET /café/%E5%95%86%E5%93%81/a%2Fb"}, []string{"GET /café/商品/a/b", "GET /café/商品/a%252Fb"}},
		{spec.Match{PathPrefix: "/"}, []string{"GET /", "GET /a/b"}, []string{"OPTIONS *"}},
		{spec.Match{PathPrefix: "/charge"}, []string{"GET /charge", "GET /charge/1", "GET /x/../charge"}, []string{"GET /charged", "GET /charge/../x", "GET /"}},
		{spec.Match{PathRegex: `/v\d+/a|/b`}, []string{"GET /v12/a?x", "GET /b/"}, []string{"GET /v1/ab", "GET /x/b", "GET /b%0A"}},
		{spec.Match{PathRegex: `^/admin/x.*$`}, []string{"GET /admin/xy/z", "GET /admin/x%0Ay", "GET /admin/x%ff"}, []string{"GET /admin"}},
		{spec.Match{PathRegex: `(?i)/admin/.+`}, []string{"GET /ADMIN/a"}, []string{"GET /admin/"}},
		{spec.Match{PathRegex: `/a\Q.b`}, []string{"GET /a.b"}, []string{"GET /axb", "GET /a.bc"}},
		{spec.Match{Query: pair("a b", "c&d")}, []string{"GET /?x&a+b=c%26d"}, []string{"GET /", "GET /?a+b=c&d", "GET /?a+b=x&a+b=c%26d"}},
		{spec.Match{Query: pair("debug", "")}, []string{"GET /?debug", "GET /?debug="}, []string{"GET /", "GET /?debug=1"}},
		{spec.Match{Headers: pair("x-tenant", "a")}, []string{"GET /"}, nil},
		{spec.Match{Headers: pair("Host", "payments")}, []string{"GET /"}, nil},
		{spec.Match{Headers: pair("X-Tenant", "A")}, nil, []string{"GET /"}},
		{spec.Match{Headers: pair("X-Absent", "")}, nil, []string{"GET /"}},
		{spec.Match{GRPC: &spec.GRPCMatch{}}, []string{"GRPC /s/m"}, []string{"POST /s/m"}},
		{spec.Match{GRPC: &spec.GRPCMatch{Service: "a.S"}}, []string{"GRPC /a.S/M"}, []string{"GRPC /a.Sx/M", "POST /a.S/M"}},
		{spec.Match{GRPC: &spec.GRPCMatch{Method: "M"}}, []string{"GRPC /a.S/M"}, []string{"GRPC /a.S/Mx", "GRPC /M"}},
		{spec.Match{Methods: []string{"POST"}, PathPrefix: "/a", Query: pair("b", "c")}, []string{"POST /a?b=c"}, []string{"GET /a?b=c", "POST /x?b=c", "POST /a"}},
	} {
		m := matcherOf(c.match)
		for want, lines := range [][]string{c.yes, c.no} {
			for _, line := range lines {
				if got := m.Match(request(line, "X-Tenant: a")).Index; got != want {
					t.Errorf("%+v, %s: route %d, want %d", c.match, line, got, want)
				}
			}
		}
	}
}

func TestTheFirstRouteWinsWhateverTheIndexSays(t *testing.T) {
	paths := func(segments ...string) *rapid.Generator[string] {
		return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(segments), 0, 3), func(s []string) string { return "/" + strings.Join(s, "/") })
	}
	matches := rapid.OneOf(
		rapid.Map(paths("a", "b", "ab", "{}"), func(p string) spec.Match {
			for i := 0; strings.Contains(p, "{}"); i++ {
				p = strings.Replace(p, "{}", fmt.Sprintf("{p%d}", i), 1)
			}
			return spec.Match{Path: p}
		}),
		rapid.Map(paths("a", "b", "ab"), func(p string) spec.Match { return spec.Match{PathPrefix: p, Methods: []string{"PUT"}} }),
		rapid.Map(paths("a", "b", "ab?", "?a", ".*", "a|/b"), func(p string) spec.Match { return spec.Match{PathRegex: p} }),
	)
	rapid.Check(t, func(t *rapid.T) {
		all := rapid.SliceOfN(matches, 0, spec.MaxRoutes).Draw(t, "matches")
		r := request(rapid.SampledFrom([]string{"GET ", "PUT "}).Draw(t, "method") + paths("a", "b", "ab", "%61", "", "..").Draw(t, "path"))
		want := slices.IndexFunc(append(all, spec.Match{}), func(match spec.Match) bool {
			c, err := newCondition(match)
			if err != nil {
				t.Fatal(err)
			}
			if c.regex != nil {
				c.pattern = nil
			}
			return c.holds(r, Path(nil, r.Target), nil)
		})
		if got := matcherOf(all...).Match(r).Index; got != want {
			t.Fatalf("route %d, want %d", got, want)
		}
	})
}

var (
	queryID = spec.Key{From: spec.FromQuery, Name: "id"}
	paramID = spec.Key{From: spec.FromPathParam, Name: "id"}
	// users has its id in a different place in each match.
	users = NewMatcher([]spec.Route{{Matches: []spec.Match{{Path: "/users/{id}"}, {Path: "/{org}/users/{id}/cart"}, {Path: "/{org}"}}}})
)

func TestKey(t *testing.T) {
	session := spec.Key{From: spec.FromCookie, Name: "session"}
	for _, c := range []struct {
		key  spec.Key
		r    *Request
		want string
	}{
		{spec.Key{From: spec.FromHeader, Name: "x-tenant"}, request("GET /", "X-Tenant: a%20b", "X-Tenant: c"), "a%20b"},
		{spec.Key{From: spec.FromHeader, Name: "x-tenant"}, request("GET /", "X-Tenant: "), ""},
		{queryID, request("GET /?xid=1&%69d=a+%E4%B8%AD%&id=2"), "a 中%"},
		{queryID, request("GET /id=1"), ""},
		{session, request("GET /", "Cookie: xsession=1; a=b", `cookie: c=d;session="e=f" ; session=2`), "e=f"},
		{session, request("GET /", "Cookie: Session=1", "X-Cookie: session=1"), ""},
		{paramID, request("GET /users/a%2Fb%252F+%3F/?id=1"), "a/b%2F+?"},
		{paramID, request("GET http://h/acme//users/x/../7/cart"), "7"},
		{paramID, request("GET /acme"), ""},
		{paramID, request("GET /no/route"), ""},
		{spec.Key{From: spec.FromPath}, request("GRPC /a.S/%4d/?x"), "/a.S/M"},
	} {
		dst := append(make([]byte, 0, 64), "kept"...)
		got, found := users.Match(c.r).Key(dst, c.key, c.r)
		if string(got) != c.want || found != (c.want != "") || string(dst) != "kept" {
			t.Errorf("%v of %s: got %q, %t; want %q", c.key, c.r.Target, got, found, c.want)
		}
	}
}

func TestWithoutKey(t *testing.T) {
	for _, c := range []struct {
		key          spec.Key
		target, want string
	}{
		{paramID, "/users/1", "/users/"},
		{paramID, "/users/%32/?id=3", "/users/?id=3"},
		{paramID, "http://h/a%3Fb/users/1/cart", "http://h/a%3Fb/users//cart"},
		{paramID, "/acme", "/acme"},
		{queryID, "/a?id=1", "/a"},
		{queryID, "/a?id=1&b=2", "/a?b=2"},
		{queryID, "/a?b=2&id=1", "/a?b=2"},
		{queryID, "/a?b=2&id=1&id=3", "/a?b=2&id=3"},
	} {
		r := request("GET " + c.target)
		if got := string(users.Match(r).WithoutKey([]byte("GET "), c.key, r)); got != "GET "+c.want {
			t.Errorf("%s: got %q, want %q", c.target, got, c.want)
		}
	}
}

func sixtyFour(match func(i int) spec.Match) *Matcher {
	matches := make([]spec.Match, spec.MaxRoutes)
	for i := range matches {
		matches[i] = match(i)
	}
	return matcherOf(matches...)
}

func byPath(i int) spec.Match { return spec.Match{Path: fmt.Sprintf("/api/v1/r%d/{id}", i)} }

func TestMatchingAndKeysAllocateNothing(t *testing.T) {
	m, r := sixtyFour(byPath), request("GET /api/v1/r63/7?id=%31", "Cookie: id=1")
	allocations := testing.AllocsPerRun(100, func() {
		var scratch [64]byte
		match := m.Match(r)
		for _, from := range []spec.KeySource{spec.FromQuery, spec.FromCookie, spec.FromPathParam, spec.FromPath} {
			if _, found := match.Key(scratch[:0], spec.Key{From: from, Name: "id"}, r); !found {
				t.Fatal("a key is missing")
			}
		}
		match.WithoutKey(scratch[:0], paramID, r)
	})
	if allocations != 0 {
		t.Fatalf("%v allocations", allocations)
	}
}

func BenchmarkTheLastOf64Routes(b *testing.B) {
	for _, c := range []struct {
		name, target string
		match        func(int) spec.Match
	}{
		{"path", "/api/v1/r63/7", byPath},
		{"path to normalise", "/api//v1/r63/%37", byPath},
		{"regex", "/api/v1/r63/7", func(i int) spec.Match { return spec.Match{PathRegex: fmt.Sprintf(`/api/v1/r%d/\d+`, i)} }},
		{"header", "/", func(i int) spec.Match { return spec.Match{Headers: pair("X-Tenant", fmt.Sprint(i))} }},
	} {
		b.Run(c.name, func(b *testing.B) {
			m, r := sixtyFour(c.match), request("GET "+c.target, "Accept: */*", "X-Tenant: 63")
			b.ReportAllocs()
			for b.Loop() {
				if m.Match(r).Index != 63 {
					b.Fatal("the wrong route")
				}
			}
		})
	}
}
