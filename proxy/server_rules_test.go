package proxy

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
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// serverLimit lets n calls through, and refills too slowly for a test to see.
func serverLimit(n int) edit {
	return func(p *spec.Policy) {
		p.RateLimits = []spec.RateLimit{{Name: "all", Count: n, Burst: n, Per: spec.Duration(24 * time.Hour)}}
	}
}

func serverOverload(concurrent int) edit {
	return func(p *spec.Policy) { p.Overload = &spec.Overload{MaxConcurrent: concurrent} }
}

// With checkout's second pod, and two clients that are no pods.
var (
	checkoutTwinIP  = netip.MustParseAddr("127.0.1.5")
	otherStrangerIP = netip.MustParseAddr("127.0.1.6")
)

// introduce has the sidecar learn its callers, so that a rule which waits only briefly for them is not hurried.
func (p *pod) introduce() *pod {
	p.operator.assign(checkoutTwinIP, checkoutCaller)
	for _, ip := range []netip.Addr{checkoutIP, checkoutTwinIP, reportsIP} {
		client := p.table.Callers().Open(ip)
		eventually(p.t, "an identity", func() bool { return len(client.Origin(identity.Nothing).Name) > 0 })
		client.Close()
	}
	return p
}

func TestABreakerAtTheServerMayHaveACircuitForEachCaller(t *testing.T) {
	for from, twin := range map[spec.KeySource]int{spec.FromCaller: 503, spec.FromClientIP: 200} {
		t.Run(string(from), func(t *testing.T) {
			eachHTTP(t, func(t *testing.T, client func(*sidecar) *http.Client) {
				p := startPod(t, httpServer(t, echoesStatus)).protect(opensAfter(2), func(p *spec.Policy) { p.Breaker.Key = &spec.Key{From: from} }).introduce()
				gets(t, client(p.sidecar), "http://payments/500", 500, 500, 503)
				gets(t, client(p.from(checkoutTwinIP)), "http://payments/", twin)
				gets(t, client(p.from(reportsIP)), "http://payments/", 200)
			})
		})
	}
}

func TestGRPCMeetsTheBreakerAndTheTimeoutAtTheServer(t *testing.T) {
	p := startPod(t, grpcServer(t)).protect(opensAfter(2))
	client := p.grpcClient(t)
	client.passes(codes.Internal)
	client.passes(codes.Internal)
	client.isRefused("circuit-open")
	p.halfOpen()
	client.passes(codes.OK)
	p.is(spec.Closed)

	p.protect(timesOutAfter(10 * time.Millisecond))
	code, trailer := client.call(longEnough, hang)
	equal(t, code, codes.DeadlineExceeded)
	equal(t, trailer.Get("fusebox-reason")[0], "timeout")
}

func TestRetryAndTheFallbackServiceWorkAtTheServer(t *testing.T) {
	eachHTTP(t, func(t *testing.T, client func(*sidecar) *http.Client) {
		var attempts atomic.Int32
		application := httpServer(t, func(w http.ResponseWriter, _ *http.Request) {
			if attempts.Add(1) != 2 {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
		})
		p := startPod(t, application).protect(retriesSafeErrands, serverLimit(1), policyFallsBack(toBackupAt(httpServer(t, backupService))))
		equal(t, gets(t, client(p.sidecar), "http://payments/", 200).header.Get("Fusebox-Fallback"), "")
		equal(t, attempts.Load(), 2)
		answer := gets(t, client(p.sidecar), "http://payments/", 200)
		equal(t, answer.header.Get("Fusebox-Fallback")+" "+answer.header.Get("Fusebox-Reason"), "service rate-limited")
		p.counted(outcomes{successes: 1, refused: 1})
	})
}

func TestAServerDoesNotFallBackToItsOwnService(t *testing.T) {
	backup := toBackupAt(httpServer(t, backupService))
	own := func(f *spec.Fallback) { backup(f); f.Service.Name = "payments" }
	p := startPod(t, httpServer(t, answersAsQueried)).protect(policyFallsBack(own))
	equal(t, lineGets(t, p.client(), "GET /?status=500", 500).marked(t, "", "").body, "from the target")
}

func TestAConnectionHoldsItsPermitAtTheServer(t *testing.T) {
	for name, rule := range map[string]edit{
		"bulkhead": bulkheadOf(1, 0),
		"overload": serverOverload(1),
		"limit":    func(p *spec.Policy) { p.RateLimits = []spec.RateLimit{{Name: "one", Count: 1, Concurrent: true}} },
	} {
		t.Run(name, func(t *testing.T) {
			application := listen(t)
			p := startPod(t, application.address()).protect(perConnection, rule)
			client, server := p.dial(), application.accept()
			client.passes("hello", server)
			p.from(reportsIP).isReset("")
			must(t, client.Close())
			must(t, server.Close())
			p.quiesces()
			p.from(reportsIP).dial().passes("again", application.accept())
		})
	}
}

func TestStoredResponsesStayWithTheirCaller(t *testing.T) {
	for name, rule := range map[string]edit{"cache": cachesFor(time.Hour), "stale": keepingStale} {
		t.Run(name, func(t *testing.T) {
			var failing atomic.Bool
			p := startPod(t, httpServer(t, func(w http.ResponseWriter, _ *http.Request) {
				if failing.Load() {
					w.WriteHeader(http.StatusInternalServerError)
				}
			})).protect(rule).introduce()
			gets(t, p.client(), "http://payments/", 200)
			gets(t, p.from(strangerIP).client(), "http://payments/", 200)
			failing.Store(true)
			for ip, want := range map[netip.Addr]int{checkoutIP: 200, checkoutTwinIP: 200, reportsIP: 500, strangerIP: 200, otherStrangerIP: 500} {
				equal(t, fmt.Sprint(ip, get(t.Context(), p.from(ip).client(), "http://payments/").status), fmt.Sprint(ip, want))
			}
		})
	}
}

func TestTwoCallersNeverShareACall(t *testing.T) {
	for name, c := range map[string]struct {
		rule edit
		// asks is checkout's calls and reports', and sent what the application must get.
		asks [2][]string
		sent string
	}{
		"coalesce": {coalescing(), [2][]string{{"1"}, {"1"}}, "/users/1 /users/1"},
		"collapse": {collapsingUsers(2), [2][]string{{"1", "2"}, {"3", "4"}}, "/users?ids=1,2 /users?ids=3,4"},
	} {
		t.Run(name, func(t *testing.T) {
			arrived, release := make(chan string, 4), make(chan struct{})
			p := startPod(t, httpServer(t, func(_ http.ResponseWriter, r *http.Request) {
				arrived <- r.URL.RequestURI()
				<-release
			})).protect(c.rule, serverOverload(100)).introduce()
			var calls sync.WaitGroup
			defer calls.Wait()
			defer close(release)
			for turn := range c.asks[0] { // In turns, so that the first two to arrive are from different callers.
				for i, ip := range []netip.Addr{checkoutIP, reportsIP} {
					client := p.from(ip).client()
					calls.Go(func() { get(t.Context(), client, "http://payments/users/"+c.asks[i][turn]) })
				}
				eventually(t, "the calls", func() bool { return p.table.Overloads()["shop/payments"].InFlight == 2*(turn+1) })
			}
			sent := []string{receive(t, arrived), receive(t, arrived)}
			slices.Sort(sent)
			equal(t, strings.Join(sent, " "), c.sent)
		})
	}
}

func TestCallsThatAnEarlierRuleAnswersSpendNoToken(t *testing.T) {
	p := startPod(t, httpServer(t, echoesStatus)).protect(denying(reportsCaller), cachesFor(time.Hour), opensAfter(2), serverLimit(3))
	client := p.client()
	gets(t, p.from(reportsIP).client(), "http://payments/", 403, 403)
	gets(t, client, "http://payments/", 200, 200, 200)
	gets(t, client, "http://payments/500", 500, 503, 503, 503)
	p.halfOpen()
	gets(t, client, "http://payments/204", 204, 429)
}
