package proxy_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	. "github.com/fusebox-operator/fusebox/proxy/internal/sidecartest"
	"github.com/fusebox-operator/fusebox/proxy/internal/transport/forward"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// loopbackNames knows every name but "missing". Nothing listens at 127.0.0.2.
type loopbackNames struct{}

func (loopbackNames) LookupNetIP(_ context.Context, _, host string) ([]netip.Addr, error) {
	here, dead := netip.MustParseAddr("127.0.0.1"), netip.MustParseAddr("127.0.0.2")
	switch host {
	case "missing":
		return nil, &net.DNSError{Err: "no such host", Name: host, IsNotFound: true}
	case "half-dead":
		return []netip.Addr{dead, here}, nil
	}
	return []netip.Addr{here}, nil
}

// startForwardProxy is startSidecar for env capture. A policy that is applied is for upstream's address.
func startForwardProxy(t testing.TB, upstream string, skipped ...string) *Sidecar {
	skips := func(to netip.AddrPort) bool { return len(skipped) > 0 && to.String() == skipped[0] }
	return startForwardProxyWith(t, upstream, loopbackNames{}, skips)
}

func startForwardProxyWith(t testing.TB, upstream string, resolver forward.Resolver, skips func(netip.AddrPort) bool) *Sidecar {
	s := NewSidecar(t, upstream)
	var err error
	s.Address, err = s.Server.ListenForward(t.Context(), resolver, skips)
	Must(t, err)
	return s.Start()
}

func named(name, address string) string { return name + ":" + PortOf(address) }

func proxyGet(authority string) string {
	return "GET http://" + authority + "/ HTTP/1.1\r\nHost: " + authority + "\r\n\r\n"
}

func originGet(authority string) string { return "GET / HTTP/1.1\r\nHost: " + authority + "\r\n\r\n" }

func connectTo(authority string) string { return "CONNECT " + authority + " HTTP/1.1\r\n\r\n" }

const (
	emptyOK = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"
	granted = "HTTP/1.1 200 Connection established\r\n\r\n"
)

func TestAProxiedRequestArrivesInOriginForm(t *testing.T) {
	upstream := Listen(t)
	s := startForwardProxy(t, upstream.Address())
	long := "X-Long: " + strings.Repeat("x", 20_000) + "\r\n"
	for sent, arrives := range map[string]string{
		"GET http://@/a%2Fb//?q=http://x HTTP/1.1\r\nhOsT:  other \r\nProxy-Connection: keep-alive\r\nX-Proxy-A: 1\r\nproxy-authorization: x\r\n\r\n": "GET /a%2Fb//?q=http://x HTTP/1.1\r\nhOsT:  other \r\nX-Proxy-A: 1\r\n\r\n",
		"\r\nPOST HTTP://user:pw@@?q HTTP/1.1\r\nContent-Length: 9\r\n\r\nProxy-A:1":                                                                  "POST /?q HTTP/1.1\r\nContent-Length: 9\r\n\r\nProxy-A:1",
		"PUT http://@ HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n":                                                              "PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n",
		"OPTIONS http://@ HTTP/1.1\r\n" + long + "\r\n":                                                                                               "OPTIONS * HTTP/1.1\r\n" + long + "\r\n",
	} {
		at := strings.LastIndex(sent, "@")
		client := s.Dial()
		client.Send(sent[:at] + named("Payments", upstream.Address()) + sent[at+1:])
		server := upstream.AcceptPeer()
		server.Expect(arrives)
		server.Passes(emptyOK, client)
	}
}

func TestOneProxyConnectionServesSeveralHosts(t *testing.T) {
	first, second := Listen(t), Listen(t)
	s := startForwardProxy(t, first.Address()).Apply()
	a, b, client := named("payments", first.Address()), second.Address(), s.Dial()
	client.Send(proxyGet(a) + proxyGet(b) + proxyGet(a))
	serverA := first.AcceptPeer()
	serverA.Expect(originGet(a))
	serverA.Passes(emptyOK, client)
	serverB := second.AcceptPeer()
	serverB.Expect(originGet(b))
	serverB.Passes(emptyOK, client)
	serverA.Expect(originGet(a))
	serverA.Passes(emptyOK, client)
	s.Counted(Outcomes{Successes: 2})

	// One server's closing an idle connection is nothing to a client that may next call another.
	Must(t, serverA.CloseWrite())
	serverA.ExpectEnd(io.EOF)
	client.Send(proxyGet(b) + proxyGet(a))
	serverB.Expect(originGet(b))
	serverB.Passes("HTTP/1.1 200 OK\r\n\r\nto the close", client)
	Must(t, serverB.CloseWrite())
	client.ExpectEnd(io.EOF)
	serverB.ExpectEnd(io.EOF) // It never sees the request for the other.
}

func BenchmarkProxiedRequest(b *testing.B) {
	upstream := AnswersEach(b, PlainGET, PlainOK)
	request := strings.Replace(PlainGET, " /", " http://"+named("payments", upstream)+"/", 1)
	call := startForwardProxy(b, upstream).Apply(HeadlineRules).RoundTripper(request)
	call()
	b.ReportAllocs()
	for b.Loop() {
		call()
	}
}

func TestAnOpenCircuitRefusesOnlyItsOwnHost(t *testing.T) {
	upstream, other := HTTPServer(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) }), HTTPServer(t, EchoesStatus)
	s := startForwardProxy(t, upstream).Apply(OpensAfter(2))
	client := s.Dial()
	client.Asks(proxyGet(named("payments", upstream)), 500)
	client.Asks(proxyGet(upstream), 500)
	for i := range 40 { // More names than a connection remembers.
		client.Asks(proxyGet(named(strings.Repeat("p", i+1), upstream)), 503)
		client.Asks(proxyGet(named("search", other)), 200)
	}
}

func TestASkippedAddressIsUnderNoPolicy(t *testing.T) {
	upstream := HTTPServer(t, EchoesStatus)
	s := startForwardProxy(t, upstream, upstream).Apply()
	client := s.Dial()
	client.Asks(proxyGet(upstream), 200)
	client.Send(connectTo(upstream))
	client.Expect(granted)
	client.Asks(originGet(upstream), 200)
	s.Counted(Outcomes{})
}

func TestTheProxySaysWhatItCannotDo(t *testing.T) {
	upstream, dead := HTTPServer(t, EchoesStatus), RefusingAddress(t)
	s := startForwardProxy(t, upstream)
	client := s.Dial()
	for request, want := range map[string]string{
		proxyGet("missing"): "could not resolve", connectTo("missing:80"): "could not resolve",
		proxyGet(dead): "was refused", connectTo(dead): "was refused",
	} {
		Equal(t, strings.Contains(client.Asks(request, 502), want), true)
		client.Asks(proxyGet(upstream), 200)
	}
	for request, want := range map[string]string{
		originGet(upstream):                         "send an absolute http:// URL",
		"GET /?to=http://payments HTTP/1.1\r\n\r\n": "send an absolute http:// URL",
		"GET https://payments/ HTTP/1.1\r\n\r\n":    "use CONNECT",
		proxyGet(""):                                "does not name a server",
		proxyGet("payments:65616"):                  "does not name a server",
		proxyGet("[::1"):                            "does not name a server",
		proxyGet(strings.Repeat("a", 300)):          "does not name a server",
		connectTo("payments"):                       "does not name a server",
		"GET http://payments/ HTTP/1.1\n\n":         "bare CR or LF",
	} {
		if body := s.Dial().Asks(request, 400); !strings.Contains(body, want) {
			t.Errorf("%.60q gave %s", request, body)
		}
	}
	// Its own address is refused at the second hop, so nothing goes round for ever.
	client.Asks(proxyGet(s.Address), 400)
}

func TestANamesOtherAddressesAreTried(t *testing.T) {
	upstream := HTTPServer(t, EchoesStatus)
	s, authority := startForwardProxy(t, upstream), named("half-dead", upstream)
	for range 3 {
		s.Dial().Asks(proxyGet(authority), 200)
	}
	for range 2 {
		client := s.Dial()
		client.Send(connectTo(authority))
		client.Expect(granted)
		client.Asks(originGet(authority), 200)
	}
}

func TestASilentAddressIsLeftForTheNext(t *testing.T) {
	t.Parallel()
	upstream := HTTPServer(t, EchoesStatus)
	BlackHoleAt(t, netip.MustParseAddrPort("127.0.0.2:"+PortOf(upstream)))
	client, began := startForwardProxy(t, upstream).Dial(), time.Now()
	client.Asks(proxyGet(named("half-dead", upstream)), 200)
	Equal(t, time.Since(began) >= 2*time.Second, true)
}

func TestAConnectionLeavesADeadAddressUnderAPolicy(t *testing.T) {
	upstream := HTTPServer(t, EchoesStatus)
	s := startForwardProxy(t, upstream)
	s.Upstream = netip.MustParseAddrPort("127.0.0.2:" + PortOf(upstream))
	client := s.Apply().Dial()
	client.Asks(proxyGet(named("half-dead", upstream)), 502)
	client.Asks(proxyGet(named("half-dead", upstream)), 200)
	s.Counted(Outcomes{Failures: 1})
}

func TestAnObservingPolicyHidesNoAddress(t *testing.T) {
	upstream := HTTPServer(t, EchoesStatus)
	s := startForwardProxy(t, upstream)
	s.Upstream = netip.MustParseAddrPort("127.0.0.2:" + PortOf(upstream))
	s.Apply(func(p *spec.Policy) { p.Observe = true })
	for range 2 {
		s.Dial().Asks(proxyGet(named("half-dead", upstream)), 200)
	}
}

// heldNames says when it is asked, and answers when it is told to.
type heldNames chan struct{}

func (h heldNames) LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error) {
	h <- struct{}{}
	<-h
	return loopbackNames{}.LookupNetIP(ctx, network, host)
}

func TestAServerThatClosesDuringALookupIsDialledAgain(t *testing.T) {
	upstream, dns := Listen(t), make(heldNames)
	s := startForwardProxyWith(t, upstream.Address(), dns, func(netip.AddrPort) bool { return false })
	client, authority := s.Dial(), named("payments", upstream.Address())
	client.Send(proxyGet(upstream.Address()))
	server := upstream.AcceptPeer()
	server.Expect(originGet(upstream.Address()))
	server.Passes(emptyOK, client)

	client.Send(proxyGet(authority))
	Receive(t, dns)
	Must(t, server.CloseWrite())
	s.Dial().Asks(proxyGet(HTTPServer(t, EchoesStatus)), 200) // By its end the sidecar has heard of the close.
	Send(t, dns, struct{}{})
	server = upstream.AcceptPeer()
	server.Expect(originGet(authority))
	server.Passes(emptyOK, client)
}

func TestATunnelIsACapturedConnection(t *testing.T) {
	upstream := Listen(t)
	s, authority := startForwardProxy(t, upstream.Address()).Apply(), named("payments", upstream.Address())
	client := s.Dial()
	client.Send(connectTo(authority))
	client.Expect(granted)
	server := upstream.AcceptPeer()
	server.Passes("220 ready\r\n", client)
	client.Passes("anything\n", server)
	s.Counted(Outcomes{Successes: 1})

	eager, request := s.Dial(), "GET / HTTP/1.1\r\nProxy-Kept: 1\r\n\r\n"
	eager.Send(connectTo(authority) + request)
	eager.Expect(granted)
	server = upstream.AcceptPeer()
	server.Expect(request)
	server.Passes("HTTP/1.1 500 Oops\r\nContent-Length: 0\r\n\r\n", eager)
	s.Counted(Outcomes{Successes: 1, Failures: 1})
}

func TestAProxiedUpgradeIsSpliced(t *testing.T) {
	upstream := Listen(t)
	client := startForwardProxy(t, upstream.Address()).Dial()
	client.Send("GET ws://" + upstream.Address() + "/ HTTP/1.1\r\nUpgrade: websocket\r\n\r\n")
	server := upstream.AcceptPeer()
	server.Expect("GET / HTTP/1.1\r\nUpgrade: websocket\r\n\r\n")
	server.Passes("HTTP/1.1 101 Switching Protocols\r\n\r\n", client)
	client.Passes("\x81\x00", server)
}

func TestATCPPolicyJudgesTheProxysConnections(t *testing.T) {
	tcp := func(p *spec.Policy) { p.Protocol = spec.ProtocolTCP }
	upstream := HTTPServer(t, EchoesStatus)
	s := startForwardProxy(t, upstream).Apply(tcp)
	for client, i := s.Dial(), 0; i < 3; i++ {
		client.Asks(proxyGet(upstream), 200)
	}
	s.Counted(Outcomes{Successes: 1})

	dead := RefusingAddress(t)
	s = startForwardProxy(t, dead).Apply(tcp, OpensAfter(1))
	s.Dial().Send(proxyGet(dead))
	s.CircuitBecomes(spec.Open)
}

func TestATunnelsDialEndsWhenItsClientLeaves(t *testing.T) {
	silent := BlackHole(t)
	s := startForwardProxy(t, silent)
	client := s.Dial()
	client.Send(connectTo(silent))
	Must(t, client.CloseWrite())
	client.ExpectEnd(io.EOF)
	s.WaitForNoConnections()
}

func TestTheProxyClosesAfterARefusalIfItWasAskedTo(t *testing.T) {
	client := startForwardProxy(t, RefusingAddress(t)).Dial()
	client.Asks("GET http://missing/ HTTP/1.1\r\nConnection: close\r\n\r\n", 502)
	client.ExpectEnd(io.EOF)
}

func TestAServerThatClosesWhileAnotherIsCalledIsDialledAgain(t *testing.T) {
	first, second := Listen(t), Listen(t)
	s := startForwardProxy(t, first.Address()).Apply()
	a, b, client := first.Address(), second.Address(), s.Dial()
	for range 2 {
		client.Send(proxyGet(a))
		serverA := first.AcceptPeer()
		serverA.Expect(originGet(a))
		serverA.Passes(emptyOK, client)
		client.Send(proxyGet(b))
		serverB := second.AcceptPeer()
		serverB.Expect(originGet(b))
		Must(t, serverA.Close())
		serverB.Passes(emptyOK, client)
		Must(t, serverB.CloseWrite())
		serverB.ExpectEnd(io.EOF)
	}
	s.Counted(Outcomes{Successes: 2})
}
