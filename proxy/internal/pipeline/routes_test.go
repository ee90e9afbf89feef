package pipeline_test

import (
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/status"

	. "github.com/fusebox-operator/fusebox/proxy/internal/sidecartest"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

func TestRoutesHaveACircuitEach(t *testing.T) {
	EachHTTP(t, func(t *testing.T, clientOf func(*Sidecar) *http.Client) {
		s := StartSidecar(t, HTTPServer(t, AnswersAsQueried)).Apply(OpensAfter(2), RoutedUnder("a"), RoutedUnder("b"))
		client := clientOf(s)
		for _, want := range []int{500, 500, 503, 503} {
			LineGets(t, client, "GET /a?status=500", want)
			LineGets(t, client, "GET /b", 200)
			LineGets(t, client, "GET /about", 200)
		}
		Equal(t, s.Route("b").Refused, 0)
		open := s.Table.Report().Policies[0].Circuits
		Equal(t, len(open), 1)
		Equal(t, open[0].Route, "a")
	})
}

func TestRoutesMatchTheNormalisedPathAndForwardTheRawOne(t *testing.T) {
	EachHTTP(t, func(t *testing.T, clientOf func(*Sidecar) *http.Client) {
		s := StartSidecar(t, HTTPServer(t, func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.RequestURI) }))
		client := clientOf(s.Apply(RoutedUnder("a", func(r *spec.Route) { r.Override = &spec.Override{State: spec.ForceOpen} })))
		for _, target := range []string{"/a/", "//a", "/%61", "/b/../a", "/b/%2e%2e/a/x"} {
			LineGets(t, client, "GET "+target, 503)
		}
		for _, target := range []string{"/a%2Fx", "/a/../%62//", "/b?/../a"} {
			Equal(t, LineGets(t, client, "GET "+target, 200).Body, target)
		}
	})
}

func TestRoutesAreTriedInOrderWithEachKindOfMatch(t *testing.T) {
	EachHTTP(t, func(t *testing.T, clientOf func(*Sidecar) *http.Client) {
		s := StartSidecar(t, HTTPServer(t, AnswersAsQueried)).Apply(
			RoutedAs("header", spec.Match{Headers: []spec.NameValue{{Name: "X-Beta", Value: "yes"}}}),
			RoutedAs("query", spec.Match{Query: []spec.NameValue{{Name: "v", Value: "2"}}}),
			RoutedAs("grpc", spec.Match{GRPC: &spec.GRPCMatch{}}),
			RoutedAs("method", spec.Match{Methods: []string{"POST"}}),
			RoutedAs("regex", spec.Match{PathRegex: `/users/\d+`}),
			RoutedAs("path", spec.Match{Path: "/users/{name}"}),
			RoutedAs("host", spec.Match{PathPrefix: "/users", Headers: []spec.NameValue{{Name: "Host", Value: "payments"}}}),
		)
		client := clientOf(s)
		LineGets(t, client, "POST /users/1?v=2", 200, "x-beta: yes")
		for _, line := range []string{"POST /users/1?v=2", "POST /users/1", "GET /users/1", "GET /users/me", "GET /users", "GET /"} {
			LineGets(t, client, line, 200)
		}
		for _, name := range []string{"header", "query", "method", "regex", "path", "host", spec.DefaultRoute} {
			Eventually(t, "one call on route "+name, func() bool { return s.Route(name).Successes == 1 })
		}
	})
}

func TestRoutesInheritReplaceAndDisableRules(t *testing.T) {
	EachHTTP(t, func(t *testing.T, clientOf func(*Sidecar) *http.Client) {
		client := clientOf(StartSidecar(t, HTTPServer(t, AnswersAsQueried)).Apply(OpensAfter(1),
			RoutedUnder("inherits"),
			RoutedUnder("disables", RouteDisables(spec.NameBreaker)),
			RoutedUnder("patient", func(r *spec.Route) { r.Breaker = PolicyWith(OpensAfter(3)).Breaker }),
			RoutedUnder("picky", func(r *spec.Route) {
				r.Failures = &spec.Failures{HTTPStatuses: []spec.StatusRange{{From: 429, To: 429}}}
			}),
		))
		Gets(t, client, "http://payments/inherits?status=500", 500, 503)
		Gets(t, client, "http://payments/disables?status=500", 500, 500, 500, 500, 500)
		Gets(t, client, "http://payments/patient?status=500", 500, 500, 500, 503)
		Gets(t, client, "http://payments/picky?status=500", 500, 500)
		Gets(t, client, "http://payments/picky?status=429", 429, 429, 503)
	})
}

func TestRoutesThatStreamAreNeverTimedOutOrSlow(t *testing.T) {
	EachHTTP(t, func(t *testing.T, clientOf func(*Sidecar) *http.Client) {
		arrived, release := make(chan struct{}, 1), make(chan struct{})
		s := StartSidecar(t, HTTPServer(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/watch" {
				AnswersAsQueried(w, r)
				return
			}
			arrived <- struct{}{}
			select {
			case <-release:
			case <-r.Context().Done():
			}
		})).Apply(OpensAfter(1), SlowAfter(20*time.Millisecond), TimesOutAfter(50*time.Millisecond),
			RoutedUnder("watch", func(r *spec.Route) { r.Streaming = true }), RoutedUnder("poll"))
		client, watched := clientOf(s), make(chan Reply, 1)
		go func() { watched <- CallLine(t, client, "GET /watch", "") }()
		Receive(t, arrived)
		// A call that began later has run out of time, so the watch has waited longer than that.
		LineGets(t, client, "GET /poll?status=hang", 504)
		Equal(t, s.Route("watch").State, spec.Closed)
		close(release)
		Equal(t, Receive(t, watched).Status, 200)
	})
}

func TestRoutesSayWhatIsIdempotent(t *testing.T) {
	EachHTTP(t, func(t *testing.T, clientOf func(*Sidecar) *http.Client) {
		for line, want := range map[string]int32{"POST /search": 2, "GET /charge": 1, "POST /other": 1, "GET /other": 2} {
			var arrivals atomic.Int32
			yes, no := true, false
			s := StartSidecar(t, HTTPServer(t, func(w http.ResponseWriter, r *http.Request) { arrivals.Add(1); AnswersAsQueried(w, r) })).Apply(
				func(p *spec.Policy) {
					p.Retry = &spec.Retry{MaxAttempts: 2, BudgetPercent: 100, HTTPStatuses: p.Failures.HTTPStatuses}
				},
				RoutedUnder("search", func(r *spec.Route) { r.Idempotent = &yes }),
				RoutedUnder("charge", func(r *spec.Route) { r.Idempotent = &no }))
			LineGets(t, clientOf(s), line+"?status=502", 502)
			if got := arrivals.Load(); got != want {
				t.Errorf("%s arrived %d times, want %d", line, got, want)
			}
		}
	})
}

func TestRoutesHaveACircuitPerTenant(t *testing.T) {
	for from, c := range map[spec.KeySource]struct{ target, header string }{
		spec.FromHeader:    {"/t/x?", "Tenant: @"},
		spec.FromCookie:    {"/t/x?", "Cookie: a=b; tenant=@"},
		spec.FromQuery:     {"/t/x?tenant=@", "A: b"},
		spec.FromPathParam: {"/t/@?", "A: b"},
	} {
		t.Run(string(from), func(t *testing.T) {
			EachHTTP(t, func(t *testing.T, clientOf func(*Sidecar) *http.Client) {
				s := StartSidecar(t, HTTPServer(t, AnswersAsQueried)).Apply(OpensAfter(1), RoutedAs("tenants", spec.Match{Path: "/t/{tenant}"}),
					func(p *spec.Policy) { p.Breaker.Key = &spec.Key{From: from, Name: "tenant"} })
				client := clientOf(s)
				calls := func(tenant, ask string, want int) {
					t.Helper()
					LineGets(t, client, "GET "+strings.ReplaceAll(c.target, "@", tenant)+"&status="+ask, want, strings.ReplaceAll(c.header, "@", tenant))
				}
				calls("acme", "500", 500)
				calls("acme", "200", 503)
				calls("globex", "200", 200)
				LineGets(t, client, "GET /t/x", 200)
				open := s.Table.Report().Policies[0].Circuits
				Equal(t, len(open), 1)
				Equal(t, open[0].Key, spec.HashKey([]byte("acme")).String())
			})
		})
	}
}

func TestRoutesAndKeysSetGRPCMethodsApart(t *testing.T) {
	for name, apart := range map[string]PolicyEdit{
		"key":   func(p *spec.Policy) { p.Breaker.Key = &spec.Key{From: spec.FromPath} },
		"route": RoutedAs("unary", spec.Match{GRPC: &spec.GRPCMatch{Service: "grpc.testing.TestService", Method: "UnaryCall"}}),
	} {
		t.Run(name, func(t *testing.T) {
			client := StartSidecar(t, GRPCServer(t)).Apply(OpensAfter(1), apart).GRPCClient(t)
			client.Passes(codes.Internal)
			client.IsRefused("circuit-open")
			_, err := client.EmptyCall(t.Context(), &pb.Empty{})
			Equal(t, status.Code(err), codes.Unimplemented)
		})
	}
}
