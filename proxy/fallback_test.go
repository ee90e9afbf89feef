package proxy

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

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

type fallbackOption func(*spec.Fallback)

func fallbackOf(options ...fallbackOption) *spec.Fallback {
	fallback := &spec.Fallback{When: []spec.FallbackTrigger{spec.Refused, spec.TimedOut, spec.Failed}}
	for _, option := range options {
		option(fallback)
	}
	return fallback
}

func policyFallsBack(options ...fallbackOption) edit {
	return func(p *spec.Policy) { p.Fallback = fallbackOf(options...) }
}

func routeFallsBack(options ...fallbackOption) func(*spec.Route) {
	return func(r *spec.Route) { r.Fallback = fallbackOf(options...) }
}

func toJSONBody(body string) fallbackOption {
	return func(f *spec.Fallback) {
		f.Response = &spec.FallbackResponse{Status: 200, ContentType: "application/json", Body: body}
	}
}

// marked checks the headers that say who answered and why. Empty strings stand for the target's own answer.
func (r reply) marked(t testing.TB, option, reason string) reply {
	t.Helper()
	must(t, r.err)
	equal(t, strings.Join(r.header.Values("Fusebox-Fallback"), ","), option)
	equal(t, strings.Join(r.header.Values("Fusebox-Reason"), ","), reason)
	equal(t, r.header.Get("Fusebox-Policy") == "shop/payments", reason != "")
	return r
}

func TestFallbackJSONNamesTheIDThatFailed(t *testing.T) {
	eachHTTP(t, func(t *testing.T, clientOf func(*sidecar) *http.Client) {
		client := clientOf(startSidecar(t, httpServer(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Query().Get("id") != "1" {
				w.WriteHeader(http.StatusInternalServerError)
			}
		})).apply(opensAfter(1000), policyFallsBack(toJSONBody(`{"id": "{{query.id}}", "bare": {{query.id}}, "degraded": true}`), func(f *spec.Fallback) {
			f.Response.Headers = []spec.NameValue{{Name: "X-Id", Value: "{{query.id}}"}}
		})))
		lineGets(t, client, "GET /goods?id=1", 200).marked(t, "", "")
		got := lineGets(t, client, "GET /goods?id=-1", 200).marked(t, "response", "upstream-failure")
		equal(t, got.body, `{"id": "-1", "bare": "-1", "degraded": true}`)
		equal(t, got.header.Get("Content-Type"), "application/json")
		head := lineGets(t, client, "HEAD /goods?id=-1", 200).marked(t, "response", "upstream-failure")
		equal(t, head.header.Get("Content-Length"), got.header.Get("Content-Length"))

		for _, id := range []string{`a"b`, `", "degraded": false, "x": "`, `\`, "商品", "\xff\xe4", "\r\nSet-Cookie: a=b", ""} {
			got := lineGets(t, client, "GET /goods?id="+url.QueryEscape(id), 200)
			var body struct{ ID, Bare string }
			must(t, json.Unmarshal([]byte(got.body), &body))
			equal(t, body.ID, string([]rune(id)))
			equal(t, body.Bare, body.ID)
			inHeader, err := url.PathUnescape(got.header.Get("X-Id"))
			must(t, err)
			equal(t, inHeader, id)
		}
	})
}

func TestFallbackHidesNoFailureFromTheBreaker(t *testing.T) {
	eachHTTP(t, func(t *testing.T, clientOf func(*sidecar) *http.Client) {
		s := startSidecar(t, httpServer(t, answersAsQueried)).apply(opensAfter(2), policyFallsBack(toJSONBody(`{{reason}}`)))
		client := clientOf(s)
		for _, reason := range []string{"upstream-failure", "upstream-failure", "circuit-open"} {
			equal(t, lineGets(t, client, "GET /?status=500", 200).marked(t, "response", reason).body, `"`+reason+`"`)
		}
		equal(t, lineGets(t, client, "GET /", 200).header.Get("Fusebox-Rule"), string(spec.RuleFailurePercent))
		s.counted(outcomes{failures: 2, refused: 2})
		s.halfOpen()
		lineGets(t, client, "GET /", 200).marked(t, "", "")
		s.becomes(spec.Closed)
	})
}

func TestFallbackAnswersOnlyWhenItIsToldTo(t *testing.T) {
	eachHTTP(t, func(t *testing.T, clientOf func(*sidecar) *http.Client) {
		for _, when := range []spec.FallbackTrigger{spec.Refused, spec.TimedOut, spec.Failed} {
			rules := []edit{
				policyFallsBack(toJSONBody(`{}`), func(f *spec.Fallback) { f.When = []spec.FallbackTrigger{when} }),
				routedUnder("open", func(r *spec.Route) { r.Override = &spec.Override{State: spec.ForceOpen} }),
				routedUnder("brief", func(r *spec.Route) { r.Timeout = spec.Duration(20 * time.Millisecond) }),
			}
			up := clientOf(startSidecar(t, httpServer(t, answersAsQueried)).apply(rules...))
			down := clientOf(startSidecar(t, refusingAddress(t)).apply(rules...))
			for _, c := range []struct {
				client       *http.Client
				line, reason string
				trouble      spec.FallbackTrigger
				otherwise    int
			}{
				{up, "GET /open", "circuit-open", spec.Refused, 503},
				{up, "GET /brief?status=hang", "timeout", spec.TimedOut, 504},
				{up, "GET /?status=500", "upstream-failure", spec.Failed, 500},
				{down, "GET /", "upstream-unreachable", spec.Failed, 502},
				{up, "GET /?status=404", "", "", 404},
			} {
				if c.trouble == when {
					lineGets(t, c.client, c.line, 200).marked(t, "response", c.reason)
				} else {
					equal(t, lineGets(t, c.client, c.line, c.otherwise).header.Get("Fusebox-Fallback"), "")
				}
			}
		}
	})
}

func TestFallbackFakesNoPOSTByInheritance(t *testing.T) {
	eachHTTP(t, func(t *testing.T, clientOf func(*sidecar) *http.Client) {
		yes := true
		client := clientOf(startSidecar(t, httpServer(t, answersAsQueried)).apply(opensAfter(1000), policyFallsBack(toJSONBody(`"the policy's"`)),
			routedUnder("inherits", func(r *spec.Route) { r.Idempotent = &yes }),
			routedUnder("disables", routeDisables(spec.NameFallback)),
			routedAs("own", spec.Match{Path: "/own/{id}"}, routeFallsBack(toJSONBody(`"{{param.id}} at {{path}} for {{header.x-user}}"`))),
			routedUnder("empty", routeFallsBack(toJSONBody(``), func(f *spec.Fallback) { f.Response.Status = 204 })),
		))
		for _, line := range []string{"POST /", "POST /inherits", "PUT /inherits", "DELETE /inherits", "GET /disables"} {
			equal(t, lineGets(t, client, line+"?status=500", 500).marked(t, "", "").body, "from the target")
		}
		equal(t, lineGets(t, client, "GET /inherits?status=500", 200).body, `"the policy's"`)
		lineGets(t, client, "DELETE /empty?status=500", 204).marked(t, "response", "upstream-failure")
		got := callLine(t, client, "POST /own//7?status=500", "an order", "X-User: ann").marked(t, "response", "upstream-failure")
		equal(t, got.body, `"7 at /own/7 for ann"`)
	})
}

func TestFallbackFakesNoTunnel(t *testing.T) {
	client := startSidecar(t, httpServer(t, answersAsQueried)).apply(overridden(spec.ForceOpen), routedAs("all", spec.Match{}, routeFallsBack(toJSONBody(`{}`)))).dial()
	client.send("CONNECT payments:443 HTTP/1.1\r\nHost: payments:443\r\n\r\n")
	client.expect("HTTP/1.1 503 ")
}

func TestFallbackTriesStaleThenServiceThenResponse(t *testing.T) {
	eachHTTP(t, func(t *testing.T, clientOf func(*sidecar) *http.Client) {
		var broken atomic.Bool
		target := httpServer(t, func(w http.ResponseWriter, r *http.Request) {
			if broken.Load() {
				w.WriteHeader(http.StatusInternalServerError)
				return
			}
			// As an application does that copies the head of a fallback which it was given.
			w.Header().Set("Fusebox-Fallback", "response")
			answersAsQueried(w, r)
		})
		s := startSidecar(t, target).apply(policyFallsBack(toJSONBody(`{}`), toBackupAt(httpServer(t, backupService)),
			func(f *spec.Fallback) { f.Stale = &spec.Stale{MaxAge: spec.Duration(time.Hour)} }))
		client := clientOf(s)
		lineGets(t, client, "GET /seen", 200)
		broken.Store(true)
		equal(t, lineGets(t, client, "GET /seen", 200).marked(t, "stale", "upstream-failure").body, "from the target")
		equal(t, lineGets(t, client, "GET /new", 200).marked(t, "service", "upstream-failure").body, "backup: GET /new ")
		lineGets(t, client, "GET /seen", 200, "Authorization: another user").marked(t, "service", "upstream-failure")
		equal(t, lineGets(t, client, "GET /new?backup=500", 200).marked(t, "response", "upstream-failure").body, "{}")
		s.counted(outcomes{successes: 1, failures: 4})
	})
}

func TestFallbackAnswersGRPCOnlyInGRPC(t *testing.T) {
	message, err := proto.Marshal(&pb.SimpleResponse{Username: "degraded"})
	must(t, err)
	start := func(answer *spec.GRPCResponse) grpcClient {
		return startSidecar(t, grpcServer(t)).apply(opensAfter(1), routedAs("all", spec.Match{}, routeFallsBack(toJSONBody(`{}`), func(f *spec.Fallback) {
			f.Response.GRPC, f.Response.Headers = answer, []spec.NameValue{{Name: "X-Method", Value: "{{path}}"}}
		}))).grpcClient(t)
	}

	client := start(&spec.GRPCResponse{Message: message})
	for _, reason := range []string{"upstream-failure", "circuit-open"} {
		var head metadata.MD
		got, err := client.UnaryCall(t.Context(), &pb.SimpleRequest{ResponseStatus: &pb.EchoStatus{Code: int32(codes.Internal)}}, grpc.Header(&head))
		must(t, err)
		equal(t, got.GetUsername(), "degraded")
		for name, want := range map[string]string{"fusebox-reason": reason, "fusebox-fallback": "response", "x-method": pb.TestService_UnaryCall_FullMethodName} {
			equal(t, strings.Join(head.Get(name), ","), want)
		}
	}

	code, trailer := start(&spec.GRPCResponse{Code: spec.GRPCCode(codes.NotFound)}).call(longEnough, codes.Internal)
	equal(t, code, codes.NotFound)
	equal(t, strings.Join(trailer.Get("fusebox-fallback"), ","), "response")

	client = start(nil)
	client.passes(codes.Internal)
	client.isRefused("circuit-open")
}
