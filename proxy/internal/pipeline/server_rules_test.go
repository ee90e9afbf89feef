package pipeline_test

import (
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/fusebox-operator/fusebox/proxy/internal/discovery/identity"
	. "github.com/fusebox-operator/fusebox/proxy/internal/sidecartest"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// With checkout's second pod, and two clients that are no pods.
var (
	checkoutTwinIP  = netip.MustParseAddr("127.0.1.5")
	otherStrangerIP = netip.MustParseAddr("127.0.1.6")
)

// introduce has the sidecar learn its callers, so that a rule which waits only briefly for them is not hurried.
func introduce(p *Pod) *Pod {
	p.Operator.Assign(checkoutTwinIP, CheckoutCaller)
	for _, ip := range []netip.Addr{CheckoutIP, checkoutTwinIP, ReportsIP} {
		client := p.Table.Callers().Open(ip)
		Eventually(p.T, "an identity", func() bool { return len(client.Origin(identity.Nothing).Name) > 0 })
		client.Close()
	}
	return p
}

func TestABreakerAtTheServerMayHaveACircuitForEachCaller(t *testing.T) {
	for from, twin := range map[spec.KeySource]int{spec.FromCaller: 503, spec.FromClientIP: 200} {
		t.Run(string(from), func(t *testing.T) {
			EachHTTP(t, func(t *testing.T, client func(*Sidecar) *http.Client) {
				p := introduce(StartPod(t, HTTPServer(t, EchoesStatus)).Protect(OpensAfter(2), func(p *spec.Policy) { p.Breaker.Key = &spec.Key{From: from} }))
				Gets(t, client(p.Sidecar), "http://payments/500", 500, 500, 503)
				Gets(t, client(p.From(checkoutTwinIP)), "http://payments/", twin)
				Gets(t, client(p.From(ReportsIP)), "http://payments/", 200)
			})
		})
	}
}

func TestGRPCMeetsTheBreakerAndTheTimeoutAtTheServer(t *testing.T) {
	p := StartPod(t, GRPCServer(t)).Protect(OpensAfter(2))
	client := p.GRPCClient(t)
	client.Passes(codes.Internal)
	client.Passes(codes.Internal)
	client.IsRefused("circuit-open")
	p.HalfOpen()
	client.Passes(codes.OK)
	p.CircuitIs(spec.Closed)

	p.Protect(TimesOutAfter(10 * time.Millisecond))
	code, trailer := client.Call(WaitLimit, Hang)
	Equal(t, code, codes.DeadlineExceeded)
	Equal(t, trailer.Get("fusebox-reason")[0], "timeout")
}

func TestRetryAndTheFallbackServiceWorkAtTheServer(t *testing.T) {
	EachHTTP(t, func(t *testing.T, client func(*Sidecar) *http.Client) {
		var attempts atomic.Int32
		application := HTTPServer(t, func(w http.ResponseWriter, _ *http.Request) {
			if attempts.Add(1) != 2 {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
		})
		p := StartPod(t, application).Protect(RetriesSafeCalls, ServerLimit(1), PolicyFallsBack(ToBackupAt(HTTPServer(t, BackupService))))
		Equal(t, Gets(t, client(p.Sidecar), "http://payments/", 200).Header.Get("Fusebox-Fallback"), "")
		Equal(t, attempts.Load(), 2)
		answer := Gets(t, client(p.Sidecar), "http://payments/", 200)
		Equal(t, answer.Header.Get("Fusebox-Fallback")+" "+answer.Header.Get("Fusebox-Reason"), "service rate-limited")
		p.Counted(Outcomes{Successes: 1, Refused: 1})
	})
}

func TestAServerDoesNotFallBackToItsOwnService(t *testing.T) {
	backup := ToBackupAt(HTTPServer(t, BackupService))
	own := func(f *spec.Fallback) { backup(f); f.Service.Name = "payments" }
	p := StartPod(t, HTTPServer(t, AnswersAsQueried)).Protect(PolicyFallsBack(own))
	Equal(t, LineGets(t, p.Client(), "GET /?status=500", 500).Marked(t, "", "").Body, "from the target")
}

func TestAConnectionHoldsItsPermitAtTheServer(t *testing.T) {
	for name, rule := range map[string]PolicyEdit{
		"bulkhead": BulkheadOf(1, 0),
		"overload": ServerOverload(1),
		"limit":    func(p *spec.Policy) { p.RateLimits = []spec.RateLimit{{Name: "one", Count: 1, Concurrent: true}} },
	} {
		t.Run(name, func(t *testing.T) {
			application := Listen(t)
			p := StartPod(t, application.Address()).Protect(PerConnection, rule)
			client, server := p.Dial(), application.AcceptPeer()
			client.Passes("hello", server)
			p.From(ReportsIP).IsReset("")
			Must(t, client.Close())
			Must(t, server.Close())
			p.WaitForNoConnections()
			p.From(ReportsIP).Dial().Passes("again", application.AcceptPeer())
		})
	}
}

func TestStoredResponsesStayWithTheirCaller(t *testing.T) {
	for name, rule := range map[string]PolicyEdit{"cache": CachesFor(time.Hour), "stale": KeepingStale} {
		t.Run(name, func(t *testing.T) {
			var failing atomic.Bool
			p := introduce(StartPod(t, HTTPServer(t, func(w http.ResponseWriter, _ *http.Request) {
				if failing.Load() {
					w.WriteHeader(http.StatusInternalServerError)
				}
			})).Protect(rule))
			Gets(t, p.Client(), "http://payments/", 200)
			Gets(t, p.From(StrangerIP).Client(), "http://payments/", 200)
			failing.Store(true)
			for ip, want := range map[netip.Addr]int{CheckoutIP: 200, checkoutTwinIP: 200, ReportsIP: 500, StrangerIP: 200, otherStrangerIP: 500} {
				Equal(t, fmt.Sprint(ip, Get(t.Context(), p.From(ip).Client(), "http://payments/").Status), fmt.Sprint(ip, want))
			}
		})
	}
}

func TestTwoCallersNeverShareACall(t *testing.T) {
	for name, c := range map[string]struct {
		rule PolicyEdit
		// asks is checkout's calls and reports', and sent what the application must get.
		asks [2][]string
		sent string
	}{
		"coalesce": {Coalescing(), [2][]string{{"1"}, {"1"}}, "/users/1 /users/1"},
		"collapse": {CollapsingUsers(2), [2][]string{{"1", "2"}, {"3", "4"}}, "/users?ids=1,2 /users?ids=3,4"},
	} {
		t.Run(name, func(t *testing.T) {
			arrived, release := make(chan string, 4), make(chan struct{})
			p := introduce(StartPod(t, HTTPServer(t, func(_ http.ResponseWriter, r *http.Request) {
				arrived <- r.URL.RequestURI()
				BlockUntil(t, release)
			})).Protect(c.rule, ServerOverload(100)))
			var calls sync.WaitGroup
			defer calls.Wait()
			defer close(release)
			for turn := range c.asks[0] { // In turns, so that the first two to arrive are from different callers.
				for i, ip := range []netip.Addr{CheckoutIP, ReportsIP} {
					client := p.From(ip).Client()
					calls.Go(func() { Get(t.Context(), client, "http://payments/users/"+c.asks[i][turn]) })
				}
				Eventually(t, "the calls", func() bool { return p.Table.Overloads()["shop/payments"].InFlight == 2*(turn+1) })
			}
			sent := []string{Receive(t, arrived), Receive(t, arrived)}
			slices.Sort(sent)
			Equal(t, strings.Join(sent, " "), c.sent)
		})
	}
}

func TestCallsThatAnEarlierRuleAnswersSpendNoToken(t *testing.T) {
	p := StartPod(t, HTTPServer(t, EchoesStatus)).Protect(Denying(ReportsCaller), CachesFor(time.Hour), OpensAfter(2), ServerLimit(3))
	client := p.Client()
	Gets(t, p.From(ReportsIP).Client(), "http://payments/", 403, 403)
	Gets(t, client, "http://payments/", 200, 200, 200)
	Gets(t, client, "http://payments/500", 500, 503, 503, 503)
	p.HalfOpen()
	Gets(t, client, "http://payments/204", 204, 429)
}
