package proxy

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/fusebox-operator/fusebox/proxy/internal/discovery/targets"
	"github.com/fusebox-operator/fusebox/proxy/internal/telemetry/counters"
	"github.com/fusebox-operator/fusebox/proxy/spec"
	"github.com/fusebox-operator/fusebox/proxy/spec/spectest"
)

// longEnough is only ever waited out by a test that is failing.
const longEnough = 30 * time.Second

// TestMain fails the run if a goroutine or a socket outlives the tests.
func TestMain(m *testing.M) {
	before := openSockets()
	goleak.VerifyTestMain(m, goleak.Cleanup(func(code int) {
		if leaked := openSockets() - before; code == 0 && leaked > 0 {
			fmt.Fprintln(os.Stderr, leaked, "sockets leaked")
			code = 1
		}
		os.Exit(code)
	}))
}

func openSockets() (n int) {
	paths, _ := filepath.Glob("/proc/self/fd/*")
	for _, path := range paths {
		if kind, _ := os.Readlink(path); strings.HasPrefix(kind, "socket:") {
			n++
		}
	}
	return n
}

// sidecar is the real server on loopback, with every connection going to one upstream.
type sidecar struct {
	t        testing.TB
	server   *Server
	table    *targets.Table
	address  string
	upstream netip.AddrPort
	// source, if it is valid, is the address that the test's clients call from.
	source netip.Addr
	// stop begins the drain, and stopped is closed when it is over.
	stop    context.CancelFunc
	stopped chan struct{}
}

// startSidecar waits for a client's first bytes however busy the machine is, unless it is made impatient.
func startSidecar(t testing.TB, upstream string, edits ...func(*Server)) *sidecar {
	t.Helper()
	return newSidecar(t, upstream, edits...).start()
}

func newSidecar(t testing.TB, upstream string, edits ...func(*Server)) *sidecar {
	t.Helper()
	options := Options{MaxConnections: 4096, DrainTimeout: 4 * longEnough, Log: slog.New(slog.DiscardHandler)}
	s := &sidecar{t: t, table: targets.NewTable(options.Log), upstream: netip.MustParseAddrPort(upstream), stopped: make(chan struct{})}
	var err error
	s.server, err = newServer(options, s.table)
	must(t, err)
	s.server.patience = 4 * longEnough
	for _, edit := range edits {
		edit(s.server)
	}
	s.address = s.listen(netip.AddrPortFrom(s.upstream.Addr(), 0).String(), s.server.outboundDoor(goingTo(s.upstream)))
	return s
}

func goingTo(address netip.AddrPort) destinationFinder {
	return func(int, netip.AddrPort) (netip.AddrPort, error) { return address, nil }
}

func (s *sidecar) listen(address string, d door) (bound string) {
	must(s.t, s.server.listen(s.t.Context(), address, d))
	return s.server.listeners[len(s.server.listeners)-1].Address().String()
}

func (s *sidecar) start(tasks ...func(context.Context)) *sidecar {
	t := s.t
	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	go func() {
		defer close(s.stopped)
		if err := s.server.run(ctx, shutdown{halfClosedFor: 4 * longEnough}, tasks...); err != nil {
			t.Error(err)
		}
	}()
	t.Cleanup(func() {
		stop()
		s.server.cutShort()
		receive(t, s.stopped)
	})
	return s
}

func impatient(s *Server) { s.patience = 50 * time.Millisecond }

type edit func(*spec.Policy)

// opensAfter trips on n failed calls, and stays open until the test says otherwise.
func opensAfter(n int) edit {
	return func(p *spec.Policy) {
		p.Breaker.Window, p.Breaker.MinimumCalls = spec.Duration(time.Hour), n
		p.Breaker.OpenFor, p.Breaker.MaxOpenFor = spec.Duration(time.Hour), spec.Duration(time.Hour)
	}
}

func policyWith(edits ...edit) spec.Policy {
	policy := spectest.Smallest()
	for _, edit := range edits {
		edit(&policy)
	}
	return policy
}

func (s *sidecar) apply(edits ...edit) *sidecar {
	s.t.Helper()
	return s.applyWithEndpoints(nil, edits...)
}

func (s *sidecar) applyWithEndpoints(endpoints []string, edits ...edit) *sidecar {
	s.t.Helper()
	policy := policyWith(edits...)
	policy.Server = policy.Server || s.inbound()
	must(s.t, policy.Validate())
	if s.inbound() {
		s.table.Apply(s.inboundRules(policy))
		return s
	}
	binding := spec.Binding{Address: s.upstream, Policy: policy.Name, Service: "shop/payments"}
	for _, endpoint := range endpoints {
		binding.Endpoints = append(binding.Endpoints, netip.MustParseAddrPort(endpoint))
	}
	slices.SortFunc(binding.Endpoints, netip.AddrPort.Compare)
	s.table.Apply(spec.Rules{Policies: []spec.Policy{policy}, Bindings: []spec.Binding{binding}})
	return s
}

func (s *sidecar) inbound() bool { return s.table.Captures(s.upstream.Port()) }

func (s *sidecar) inboundRules(policy spec.Policy) spec.Rules {
	binding := spec.InboundBinding{Port: s.upstream.Port(), Policy: policy.Name, Service: "shop/payments"}
	return spec.Rules{Policies: []spec.Policy{policy}, Inbound: []spec.InboundBinding{binding}}
}

// halfOpen ends the wait of the circuits under the policy's own breaker, and leaves openFor long so that no probe expires.
func (s *sidecar) halfOpen() {
	s.t.Helper()
	policy := s.table.Rules().Policies[0]
	brief, rules := policy, *policy.Breaker
	rules.OpenFor, rules.MaxOpenFor, brief.Breaker = spec.Duration(spec.MinDuration), spec.Duration(spec.MinDuration), &rules
	s.table.Apply(spec.Rules{Policies: []spec.Policy{brief}})
	eventually(s.t, "HalfOpen", func() bool {
		circuits := s.table.Report().Policies[0].Circuits
		return len(circuits) > 0 && circuits[0].State == spec.HalfOpen
	})
	s.table.Apply(spec.Rules{Policies: []spec.Policy{policy}})
}

type routeFigures struct {
	State spec.State
	counters.Counts
}

// route returns a route's figures, which are empty until it has been called.
func (s *sidecar) route(name string) (stats routeFigures) {
	for id, sum := range s.table.Sums() {
		if id.Route == name {
			stats = routeFigures{sum.State, sum.Counts()}
		}
	}
	return stats
}

// is, becomes and counted look at the default route.
func (s *sidecar) is(want spec.State) {
	s.t.Helper()
	equal(s.t, s.route(spec.DefaultRoute).State, want)
}

func (s *sidecar) becomes(want spec.State) {
	s.t.Helper()
	eventually(s.t, string(want), func() bool { return s.route(spec.DefaultRoute).State == want })
}

type outcomes struct{ successes, failures, ignored, refused uint64 }

func (s *sidecar) counted(want outcomes) {
	s.t.Helper()
	var got outcomes
	if !within(func() bool {
		c := s.route(spec.DefaultRoute)
		got = outcomes{c.Successes, c.Failures, c.Ignored, c.Refused}
		return got == want
	}) {
		s.t.Fatalf("counted %+v, want %+v", got, want)
	}
}

func (s *sidecar) connections() int { return s.server.outbound.size() + s.server.inbound.size() }

// quiesces checks that the sidecar lets go of its connections by itself.
func (s *sidecar) quiesces() {
	s.t.Helper()
	eventually(s.t, "no connections", func() bool { return s.connections() == 0 })
}

// withAndWithoutPolicy runs a test of traffic that no rule should touch.
func withAndWithoutPolicy(t *testing.T, test func(t *testing.T, start func(upstream string) *sidecar)) {
	t.Run("no policy", func(t *testing.T) {
		test(t, func(upstream string) *sidecar { return startSidecar(t, upstream) })
	})
	t.Run("policy", func(t *testing.T) {
		test(t, func(upstream string) *sidecar { return startSidecar(t, upstream).apply() })
	})
	t.Run("inbound", func(t *testing.T) {
		test(t, func(upstream string) *sidecar { return startPod(t, upstream).sidecar })
	})
	t.Run("Server policy", func(t *testing.T) {
		test(t, func(upstream string) *sidecar { return startPod(t, upstream).protect(denying(reportsCaller)).sidecar })
	})
}

func (s *sidecar) dialer() *net.Dialer {
	if !s.source.IsValid() {
		return new(net.Dialer)
	}
	return &net.Dialer{LocalAddr: &net.TCPAddr{IP: s.source.AsSlice()}}
}

// client returns an HTTP/1 client that sends every request to the sidecar, as capture would.
func (s *sidecar) client() *http.Client {
	transport := &http.Transport{
		MaxIdleConnsPerHost: 1000,
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return s.dialer().DialContext(ctx, network, s.address)
		},
	}
	s.t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport, Timeout: longEnough}
}

func (s *sidecar) h2cClient() *http.Client {
	client := s.client()
	transport := client.Transport.(*http.Transport)
	transport.Protocols = new(http.Protocols)
	transport.Protocols.SetUnencryptedHTTP2(true)
	return client
}

// eachHTTP runs a test over HTTP/1 and over h2c.
func eachHTTP(t *testing.T, test func(t *testing.T, client func(*sidecar) *http.Client)) {
	t.Run("HTTP1", func(t *testing.T) { test(t, (*sidecar).client) })
	t.Run("h2c", func(t *testing.T) { test(t, (*sidecar).h2cClient) })
}

type reply struct {
	status int
	header http.Header
	body   string
	err    error
}

func get(ctx context.Context, client *http.Client, url string) reply {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return reply{err: err}
	}
	response, err := client.Do(request)
	if err != nil {
		return reply{err: err}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return reply{response.StatusCode, response.Header, string(body), err}
}

// gets makes one call for each status, and checks that it is the answer.
func gets(t testing.TB, client *http.Client, url string, statuses ...int) (last reply) {
	t.Helper()
	for i, want := range statuses {
		if last = get(t.Context(), client, url); last.err != nil || last.status != want {
			t.Fatalf("call %d: status %d, error %v; want %d", i+1, last.status, last.err, want)
		}
	}
	return last
}

func httpServer(t testing.TB, handler http.HandlerFunc) string {
	server := httptest.NewUnstartedServer(handler)
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// echoesStatus answers /500 with 500, and so on.
func echoesStatus(w http.ResponseWriter, r *http.Request) {
	status := http.StatusOK
	_, _ = fmt.Sscanf(r.URL.Path, "/%d", &status)
	w.WriteHeader(status)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func receive[T any](t testing.TB, c <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-c:
	case <-time.After(longEnough):
		t.Fatal("nothing came")
	}
	return value
}

func within(condition func() bool) bool {
	for deadline := time.Now().Add(longEnough); !condition(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

func eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	if !within(condition) {
		t.Fatalf("waited in vain for %s", what)
	}
}
