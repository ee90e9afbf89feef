package proxy

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"

	"github.com/fusebox-operator/fusebox/proxy/internal/telemetry/admin"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

func (s *sidecar) admin(path string) (status int, body string) {
	answer := httptest.NewRecorder()
	server := admin.NewServer(admin.Config{Table: s.table, Draining: func() bool { return false }})
	server.Handler.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, path, nil))
	return answer.Code, answer.Body.String()
}

func (s *sidecar) ready() bool {
	status, _ := s.admin("/readyz")
	return status == http.StatusOK
}

func TestUntilTheFirstRulesOnlyProbesPass(t *testing.T) {
	o := startOperator(t)
	o.setDown(true)
	p := startPodOf(t, o, httpServer(t, echoesStatus), []string{"PORT/healthz"})
	equal(t, p.ready(), false)
	equal(t, p.table.HasAccessList(p.upstream.Port()), true)
	lineGets(t, p.from(nodeIP).client(), "GET /healthz", 200)
	clients := []*http.Client{p.client(), p.h2cClient(), p.from(nodeIP).client()}
	for _, client := range clients {
		equal(t, lineGets(t, client, "GET /", 503).header.Get("Fusebox-Reason"), "not-ready")
	}
	p.isReset("\x00")

	o.setDown(false)
	eventually(t, "readiness", p.ready)
	equal(t, p.table.HasAccessList(p.upstream.Port()), false)
	for _, client := range clients {
		lineGets(t, client, "GET /", 200)
	}
}

func TestARestartedSidecarKeepsItsRulesAndSharesButNoIdentity(t *testing.T) {
	application := httpServer(t, echoesStatus)
	shared := func(p *spec.Policy) { serverLimit(1000)(p); p.RateLimits[0].Shared = true }
	p := startPod(t, application).protect(allowing(checkoutCaller), shared)
	gets(t, p.client(), "http://payments/", 200)
	lease := spec.Lease{LimitID: spec.LimitID{Policy: "shop/payments", Target: "shop/payments", Route: spec.DefaultRoute, Name: "all"}, Share: 0.25}
	p.operator.sees(t, "the demand", func() bool {
		return len(p.operator.use.Demands) == 1 && p.operator.use.Demands[0].LimitID == lease.LimitID
	})
	p.operator.order(spec.GlobalUpdate{Leases: []spec.Lease{lease}})
	p.operator.sees(t, "the lease to be held", func() bool { return p.operator.use.Demands[0].Held == lease.Share })
	p.stop()
	receive(t, p.stopped)

	p.operator.setDown(true)
	again := startPodOf(t, p.operator, application, nil)
	equal(t, again.ready(), true)
	equal(t, again.table.Leases()[0], lease)
	gets(t, again.client(), "http://payments/", 403)
	p.operator.setDown(false)
	eventually(t, "checkout to be known again", func() bool { return get(t.Context(), again.client(), "http://payments/").status == 200 })
}

func TestOnlyCapturedPortsAreRelayed(t *testing.T) {
	application, private := listen(t), listen(t)
	s := newSidecar(t, application.address())
	s.table.CaptureInbound(s.upstream.Port())
	s.table.Apply(spec.Rules{Inbound: []spec.InboundBinding{}})
	doors := []string{
		s.listen("127.0.0.1:0", s.server.inboundDoor(goingTo(netip.MustParseAddrPort(private.address())), kubelet{})),
		s.listen("127.0.0.1:0", s.server.inboundDoor(originalDestination, kubelet{})), // Dialled straight, with no redirect.
	}
	s.start()
	for _, address := range doors {
		dial(t, address).expectEnd(io.EOF)
	}
	equal(t, s.connections(), 0)
}

func TestAnIPv6CallerIsKnown(t *testing.T) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv6loopback})
	if err != nil {
		t.Skip("there is no IPv6 here")
	}
	t.Cleanup(func() { _ = listener.Close() })
	application := rawServer{listener, t}
	p := startPod(t, application.address()).protect(allowing(checkoutCaller))
	p.operator.assign(netip.IPv6Loopback(), checkoutCaller)
	p.from(netip.IPv6Loopback()).dial().passes(plainGET, application.accept())
}

func TestAFloodOfInboundConnectionsStarvesNeitherOutboundOnesNorProbes(t *testing.T) {
	const room = 4
	p := startPodOf(t, startOperator(t), httpServer(t, echoesStatus), []string{"PORT/healthz"}, func(s *Server) {
		s.inbound.limit, s.outbound.limit = room, room
	}).protect()
	for range room {
		gets(t, p.client(), "http://payments/", 200)
	}
	p.isReset("")
	gets(t, p.calling(httpServer(t, echoesStatus)).client(), "http://ledger/", 200)
	lineGets(t, p.from(nodeIP).client(), "GET /healthz", 200)
	equal(t, len(p.server.outbound.saturated)+len(p.server.inbound.saturated), 0)

	// With nothing to enforce, the sidecar must not be what bounds the application's connections.
	p.protect(observing).isReset("")
	receive(t, p.server.inbound.saturated)
}

func TestADrainKeepsAServerReachableWhileItHasCalls(t *testing.T) {
	application := listen(t)
	p := startPod(t, application.address()).protect(allowing(checkoutCaller))
	pooled := p.dial()
	pooledServer := application.accept()
	pooled.passes("\x00", pooledServer)
	p.drains()

	late := p.dial()
	late.send(plainGET)
	lateServer := application.accept()
	lateServer.expect(plainGET)
	lateServer.send(plainOK)
	late.expect("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n")
	must(t, late.Close())

	// The application exits, and its client never closes.
	pooledServer.send("last words")
	must(t, pooledServer.Close())
	receive(t, p.stopped)
	pooled.expect("last words")
	pooled.expectEnd(io.EOF)
}

func TestMetricsNameLimitsAndReasons(t *testing.T) {
	p := startPod(t, httpServer(t, echoesStatus)).protect(denying(reportsCaller), serverLimit(1), serverOverload(100))
	gets(t, p.client(), "http://payments/", 200, 429, 429)
	gets(t, p.from(reportsIP).client(), "http://payments/", 403)
	_, metrics := p.admin("/metrics")
	for _, line := range []string{
		`fusebox_refusals_total{ROUTE,reason="rate-limited"} 2`,
		`fusebox_refusals_total{ROUTE,reason="denied"} 1`,
		`fusebox_refusals_total{ROUTE,reason="overloaded"} 0`,
		`fusebox_rate_limit_calls_total{ROUTE,limit="all",outcome="passed"} 1`,
		`fusebox_rate_limit_calls_total{ROUTE,limit="all",outcome="refused"} 2`,
		`fusebox_rate_limit_share{ROUTE,limit="all"} 1`,
		`fusebox_overload_in_flight{policy="shop/payments"} 0`,
	} {
		if line = strings.Replace(line, "ROUTE", `policy="shop/payments",target="shop/payments",route="default"`, 1); !strings.Contains(metrics, line+"\n") {
			t.Errorf("no %s in\n%s", line, metrics)
		}
	}
}
