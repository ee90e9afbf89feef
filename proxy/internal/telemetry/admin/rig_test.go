package admin

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/discovery/targets"
	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/internal/protocol/protocoltest"
	"github.com/fusebox-operator/fusebox/proxy/internal/uptime"
	"github.com/fusebox-operator/fusebox/proxy/spec"
	"github.com/fusebox-operator/fusebox/proxy/spec/spectest"
)

// These addresses are only ever keys.
var (
	service = netip.MustParseAddrPort("127.0.0.1:80")
	podA    = netip.MustParseAddrPort("127.0.0.2:80")
	podB    = netip.MustParseAddrPort("127.0.0.3:80")
)

// rig is a real table and admin server on fake time. Its connections hold no byte, so a reader that rests stops the writer at once.
type rig struct {
	*testing.T
	policy spec.Policy
	config Config
	client http.Client
}

func withRig(t *testing.T, edit func(*spec.Policy), test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(-uptime.Now())
		r := &rig{T: t, policy: spectest.Smallest()}
		r.config = Config{Table: targets.NewTable(slog.New(slog.DiscardHandler)), Release: "v1.2.3", HasFeed: true}
		r.apply(edit)
		r.config.Table.Apply(spec.Rules{
			Policies: []spec.Policy{r.policy}, Bindings: []spec.Binding{r.binding(service), r.binding(podA), r.binding(podB)},
		})
		server, listener := NewServer(r.config), make(pipes)
		go func() { _ = server.Serve(listener) }()
		defer server.Close()
		r.client.Transport = &http.Transport{DialContext: listener.dial, DisableKeepAlives: true}
		test(r)
	})
}

func (r *rig) binding(address netip.AddrPort) spec.Binding {
	return spec.Binding{Address: address, Policy: r.policy.Name, Service: "shop/payments", Endpoint: address != service}
}

func (r *rig) apply(edit func(*spec.Policy)) {
	r.Helper()
	edit(&r.policy)
	r.must(r.policy.Validate())
	r.config.Table.Apply(spec.Rules{Policies: []spec.Policy{r.policy}})
}

type pipes chan net.Conn

func (p pipes) Addr() net.Addr { return new(net.TCPAddr) }
func (p pipes) Close() error   { close(p); return nil }

func (p pipes) Accept() (net.Conn, error) {
	if conn, open := <-p; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (p pipes) dial(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	p <- server
	return client, nil
}

// testCall is a call, and what the target will make of it.
type testCall struct {
	path   string
	status int
	takes  time.Duration
}

func (r *rig) calls(n int, to netip.AddrPort, e testCall) {
	destination := r.config.Table.Open(to)
	defer destination.Close()
	for range n {
		x := protocoltest.Answered(e.status, e.takes)
		x.Head = protocol.Request{Method: []byte("GET"), Target: []byte("/" + e.path)}
		destination.Route(nil).Serve(x)
	}
}

func (r *rig) get(path string) *http.Response {
	r.Helper()
	response, err := r.client.Get("http://sidecar" + path)
	r.must(err)
	r.Cleanup(func() { _ = response.Body.Close() })
	return response
}

// shows takes lines of /metrics, in which ROUTE stands for the default route's labels.
func (r *rig) shows(lines ...string) (page string) {
	r.Helper()
	body, err := io.ReadAll(r.get("/metrics").Body)
	r.must(err)
	for _, line := range lines {
		line = strings.Replace(line, "ROUTE", `policy="shop/payments",target="shop/payments",route="default"`, 1)
		if !strings.Contains(string(body), "\n"+line+"\n") {
			r.Fatalf("no %s in\n%s", line, body)
		}
	}
	return string(body)
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func equal[T comparable](r *rig, what string, got, want T) {
	r.Helper()
	if got != want {
		r.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func unchanged(*spec.Policy) {}

func opensAfterTwo(p *spec.Policy) { p.Breaker.ConsecutiveFailures = 2 }

// pooled gives the policy a bulkhead, and a route that draws on it.
func pooled(p *spec.Policy) {
	p.Bulkhead = &spec.Bulkhead{MaxConcurrent: 2, MaxQueued: 1, MaxWait: spec.Duration(time.Minute)}
	p.Routes = []spec.Route{{Name: "charge", Matches: []spec.Match{{PathPrefix: "/charge"}}}}
}
