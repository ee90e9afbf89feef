package fallback_test

import (
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	. "github.com/fusebox-operator/fusebox/proxy/internal/sidecartest"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

func routeFallsBack(options ...FallbackOption) func(*spec.Route) {
	return func(r *spec.Route) { r.Fallback = FallbackOf(options...) }
}

func TestFallbackJSONNamesTheIDThatFailed(t *testing.T) {
	EachHTTP(t, func(t *testing.T, clientOf func(*Sidecar) *http.Client) {
		client := clientOf(StartSidecar(t, HTTPServer(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Query().Get("id") != "1" {
				w.WriteHeader(http.StatusInternalServerError)
			}
		})).Apply(OpensAfter(1000), PolicyFallsBack(ToJSONBody(`{"id": "{{query.id}}", "bare": {{query.id}}, "degraded": true}`), func(f *spec.Fallback) {
			f.Response.Headers = []spec.NameValue{{Name: "X-Id", Value: "{{query.id}}"}}
		})))
		LineGets(t, client, "GET /goods?id=1", 200).Marked(t, "", "")
		got := LineGets(t, client, "GET /goods?id=-1", 200).Marked(t, "response", "upstream-failure")
		Equal(t, got.Body, `{"id": "-1", "bare": "-1", "degraded": true}`)
		Equal(t, got.Header.Get("Content-Type"), "application/json")
		head := LineGets(t, client, "HEAD /goods?id=-1", 200).Marked(t, "response", "upstream-failure")
		Equal(t, head.Header.Get("Content-Length"), got.Header.Get("Content-Length"))

		for _, id := range []string{`a"b`, `", "degraded": false, "x": "`, `\`, "商品", "\xff\xe4", "\r\nSet-Cookie: a=b", ""} {
			got := LineGets(t, client, "GET /goods?id="+url.QueryEscape(id), 200)
			var body struct{ ID, Bare string }
			Must(t, json.Unmarshal([]byte(got.Body), &body))
			Equal(t, body.ID, string([]rune(id)))
			Equal(t, body.Bare, body.ID)
			inHeader, err := url.PathUnescape(got.Header.Get("X-Id"))
			Must(t, err)
			Equal(t, inHeader, id)
		}
	})
}

func TestFallbackHidesNoFailureFromTheBreaker(t *testing.T) {
	EachHTTP(t, func(t *testing.T, clientOf func(*Sidecar) *http.Client) {
		s := StartSidecar(t, HTTPServer(t, AnswersAsQueried)).Apply(OpensAfter(2), PolicyFallsBack(ToJSONBody(`{{reason}}`)))
		client := clientOf(s)
		for _, reason := range []string{"upstream-failure", "upstream-failure", "circuit-open"} {
			Equal(t, LineGets(t, client, "GET /?status=500", 200).Marked(t, "response", reason).Body, `"`+reason+`"`)
		}
		Equal(t, LineGets(t, client, "GET /", 200).Header.Get("Fusebox-Rule"), string(spec.RuleFailurePercent))
		s.Counted(Outcomes{Failures: 2, Refused: 2})
		s.HalfOpen()
		LineGets(t, client, "GET /", 200).Marked(t, "", "")
		s.CircuitBecomes(spec.Closed)
	})
}

func TestFallbackAnswersOnlyWhenItIsToldTo(t *testing.T) {
	EachHTTP(t, func(t *testing.T, clientOf func(*Sidecar) *http.Client) {
		for _, when := range []spec.FallbackTrigger{spec.Refused, spec.TimedOut, spec.Failed} {
			rules := []PolicyEdit{
				PolicyFallsBack(ToJSONBody(`{}`), func(f *spec.Fallback) { f.When = []spec.FallbackTrigger{when} }),
				RoutedUnder("open", func(r *spec.Route) { r.Override = &spec.Override{State: spec.ForceOpen} }),
				RoutedUnder("brief", func(r *spec.Route) { r.Timeout = spec.Duration(20 * time.Millisecond) }),
			}
			up := clientOf(StartSidecar(t, HTTPServer(t, AnswersAsQueried)).Apply(rules...))
			down := clientOf(StartSidecar(t, RefusingAddress(t)).Apply(rules...))
			for _, c := range []struct {
				client       *http.Client
				line, reason string
				trigger      spec.FallbackTrigger
				otherwise    int
			}{
				{up, "GET /open", "circuit-open", spec.Refused, 503},
				{up, "GET /brief?status=hang", "timeout", spec.TimedOut, 504},
				{up, "GET /?status=500", "upstream-failure", spec.Failed, 500},
				{down, "GET /", "upstream-unreachable", spec.Failed, 502},
				{up, "GET /?status=404", "", "", 404},
			} {
				if c.trigger == when {
					LineGets(t, c.client, c.line, 200).Marked(t, "response", c.reason)
				} else {
					Equal(t, LineGets(t, c.client, c.line, c.otherwise).Header.Get("Fusebox-Fallback"), "")
				}
			}
		}
	})
}

func TestFallbackFakesNoPOSTByInheritance(t *testing.T) {
	EachHTTP(t, func(t *testing.T, clientOf func(*Sidecar) *http.Client) {
		yes := true
		client := clientOf(StartSidecar(t, HTTPServer(t, AnswersAsQueried)).Apply(OpensAfter(1000),
			PolicyFallsBack(ToJSONBody(`"the policy's"`)),
			RoutedUnder("inherits", func(r *spec.Route) { r.Idempotent = &yes }),
			RoutedUnder("disables", RouteDisables(spec.NameFallback)),
			RoutedAs("own", spec.Match{Path: "/own/{id}"}, routeFallsBack(ToJSONBody(`"{{param.id}} at {{path}} for {{header.x-user}}"`))),
			RoutedUnder("empty", routeFallsBack(ToJSONBody(``), func(f *spec.Fallback) { f.Response.Status = 204 })),
		))
		for _, line := range []string{"POST /", "POST /inherits", "PUT /inherits", "DELETE /inherits", "GET /disables"} {
			Equal(t, LineGets(t, client, line+"?status=500", 500).Marked(t, "", "").Body, "from the target")
		}
		Equal(t, LineGets(t, client, "GET /inherits?status=500", 200).Body, `"the policy's"`)
		LineGets(t, client, "DELETE /empty?status=500", 204).Marked(t, "response", "upstream-failure")
		got := CallLine(t, client, "POST /own//7?status=500", "an order", "X-User: ann").Marked(t, "response", "upstream-failure")
		Equal(t, got.Body, `"7 at /own/7 for ann"`)
	})
}

func TestFallbackFakesNoTunnel(t *testing.T) {
	client := StartSidecar(t, HTTPServer(t, AnswersAsQueried)).Apply(Overridden(spec.ForceOpen),
		RoutedAs("all", spec.Match{}, routeFallsBack(ToJSONBody(`{}`)))).Dial()
	client.Send("CONNECT payments:443 HTTP/1.1\r\nHost: payments:443\r\n\r\n")
	client.Expect("HTTP/1.1 503 ")
}

func TestFallbackTriesStaleThenServiceThenResponse(t *testing.T) {
	EachHTTP(t, func(t *testing.T, clientOf func(*Sidecar) *http.Client) {
		var broken atomic.Bool
		target := HTTPServer(t, func(w http.ResponseWriter, r *http.Request) {
			if broken.Load() {
				w.WriteHeader(http.StatusInternalServerError)
				return
			}
			// As an application does that copies the head of a fallback which it was given.
			w.Header().Set("Fusebox-Fallback", "response")
			AnswersAsQueried(w, r)
		})
		s := StartSidecar(t, target).Apply(PolicyFallsBack(ToJSONBody(`{}`), ToBackupAt(HTTPServer(t, BackupService)),
			func(f *spec.Fallback) { f.Stale = &spec.Stale{MaxAge: spec.Duration(time.Hour)} }))
		client := clientOf(s)
		LineGets(t, client, "GET /seen", 200)
		broken.Store(true)
		Equal(t, LineGets(t, client, "GET /seen", 200).Marked(t, "stale", "upstream-failure").Body, "from the target")
		Equal(t, LineGets(t, client, "GET /new", 200).Marked(t, "service", "upstream-failure").Body, "backup: GET /new ")
		LineGets(t, client, "GET /seen", 200, "Authorization: another user").Marked(t, "service", "upstream-failure")
		Equal(t, LineGets(t, client, "GET /new?backup=500", 200).Marked(t, "response", "upstream-failure").Body, "{}")
		s.Counted(Outcomes{Successes: 1, Failures: 4})
	})
}

func TestFallbackAnswersGRPCOnlyInGRPC(t *testing.T) {
	message, err := proto.Marshal(&pb.SimpleResponse{Username: "degraded"})
	Must(t, err)
	start := func(answer *spec.GRPCResponse) GRPCClient {
		return StartSidecar(t, GRPCServer(t)).Apply(OpensAfter(1), RoutedAs("all", spec.Match{}, routeFallsBack(ToJSONBody(`{}`), func(f *spec.Fallback) {
			f.Response.GRPC, f.Response.Headers = answer, []spec.NameValue{{Name: "X-Method", Value: "{{path}}"}}
		}))).GRPCClient(t)
	}

	client := start(&spec.GRPCResponse{Message: message})
	for _, reason := range []string{"upstream-failure", "circuit-open"} {
		var head metadata.MD
		got, err := client.UnaryCall(t.Context(), &pb.SimpleRequest{
			ResponseStatus: &pb.EchoStatus{Code: int32(codes.Internal)},
		}, grpc.Header(&head))
		Must(t, err)
		Equal(t, got.GetUsername(), "degraded")
		for name, want := range map[string]string{
			"fusebox-reason": reason, "fusebox-fallback": "response", "x-method": pb.TestService_UnaryCall_FullMethodName,
		} {
			Equal(t, strings.Join(head.Get(name), ","), want)
		}
	}

	code, trailer := start(&spec.GRPCResponse{Code: spec.GRPCCode(codes.NotFound)}).Call(WaitLimit, codes.Internal)
	Equal(t, code, codes.NotFound)
	Equal(t, strings.Join(trailer.Get("fusebox-fallback"), ","), "response")

	client = start(nil)
	client.Passes(codes.Internal)
	client.IsRefused("circuit-open")
}
