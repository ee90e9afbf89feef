package proxy

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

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
func startForwardProxy(t testing.TB, upstream string, skipped ...string) *sidecar {
	skips := func(to netip.AddrPort) bool { return len(skipped) > 0 && to.String() == skipped[0] }
	s := newSidecar(t, upstream)
	s.address = s.listen("127.0.0.1:0", s.server.forwardDoor(forward.NewDNSCache(s.server.aborting, loopbackNames{}), skips))
	return s.start()
}

func named(name, address string) string { return name + ":" + portOf(address) }

func proxyGet(authority string) string {
	return "GET http://" + authority + "/ HTTP/1.1\r\nHost: " + authority + "\r\n\r\n"
}

func originGet(authority string) string { return "GET / HTTP/1.1\r\nHost: " + authority + "\r\n\r\n" }

func connectTo(authority string) string { return "CONNECT " + authority + " HTTP/1.1\r\n\r\n" }

const (
	emptyOK = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"
	granted = "HTTP/1.1 200 Connection established\r\n\r\n"
)

// asks sends a request that is not pipelined, and checks its answer's status.
func (p peer) asks(request string, status int) (body string) {
	p.t.Helper()
	p.send(request)
	response, err := http.ReadResponse(bufio.NewReader(p), nil)
	must(p.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(p.t, err)
	equal(p.t, response.StatusCode, status)
	return string(text)
}

func TestAProxiedRequestArrivesInOriginForm(t *testing.T) {
	upstream := listen(t)
	s := startForwardProxy(t, upstream.address())
	long := "X-Long: " + strings.Repeat("x", 20_000) + "\r\n"
	for sent, arrives := range map[string]string{
		"GET http://@/a%2Fb//?q=http://x HTTP/1.1\r\nhOsT:  other \r\nProxy-Connection: keep-alive\r\nX-Proxy-A: 1\r\nproxy-authorization: x\r\n\r\n": "GET /a%2Fb//?q=http://x HTTP/1.1\r\nhOsT:  other \r\nX-Proxy-A: 1\r\n\r\n",
		"\r\nPOST HTTP://user:pw@@?q HTTP/1.1\r\nContent-Length: 9\r\n\r\nProxy-A:1":                                                                  "POST /?q HTTP/1.1\r\nContent-Length: 9\r\n\r\nProxy-A:1",
		"PUT http://@ HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n":                                                              "PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n",
		"OPTIONS http://@ HTTP/1.1\r\n" + long + "\r\n":                                                                                               "OPTIONS * HTTP/1.1\r\n" + long + "\r\n",
	} {
		at := strings.LastIndex(sent, "@")
		client := s.dial()
		client.send(sent[:at] + named("Payments", upstream.address()) + sent[at+1:])
		server := upstream.accept()
		server.expect(arrives)
		server.passes(emptyOK, client)
	}
}

func TestOneProxyConnectionServesSeveralHosts(t *testing.T) {
	first, second := listen(t), listen(t)
	s := startForwardProxy(t, first.address()).apply()
	a, b, client := named("payments", first.address()), second.address(), s.dial()
	client.send(proxyGet(a) + proxyGet(b) + proxyGet(a))
	serverA := first.accept()
	serverA.expect(originGet(a))
	serverA.passes(emptyOK, client)
	serverB := second.accept()
	serverB.expect(originGet(b))
	serverB.passes(emptyOK, client)
	serverA.expect(originGet(a))
	serverA.passes(emptyOK, client)
	s.counted(outcomes{successes: 2})

	// One server's closing an idle connection is nothing to a client that may next call another.
	must(t, serverA.CloseWrite())
	serverA.expectEnd(io.EOF)
	client.send(proxyGet(b) + proxyGet(a))
	serverB.expect(originGet(b))
	serverB.passes("HTTP/1.1 200 OK\r\n\r\nto the close", client)
	must(t, serverB.CloseWrite())
	client.expectEnd(io.EOF)
	serverB.expectEnd(io.EOF) // It never sees the request for the other.
}

func BenchmarkProxiedRequest(b *testing.B) {
	upstream := answersEach(b, plainGET, plainOK)
	request := strings.Replace(plainGET, " /", " http://"+named("payments", upstream)+"/", 1)
	call := startForwardProxy(b, upstream).apply(headlineRules).roundTripper(request)
	call()
	b.ReportAllocs()
	for b.Loop() {
		call()
	}
}

func TestAnOpenCircuitRefusesOnlyItsOwnHost(t *testing.T) {
	upstream, other := httpServer(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) }), httpServer(t, echoesStatus)
	s := startForwardProxy(t, upstream).apply(opensAfter(2))
	client := s.dial()
	client.asks(proxyGet(named("payments", upstream)), 500)
	client.asks(proxyGet(upstream), 500)
	for i := range 40 { // More names than a connection remembers.
		client.asks(proxyGet(named(strings.Repeat("p", i+1), upstream)), 503)
		client.asks(proxyGet(named("search", other)), 200)
	}
}

func TestASkippedAddressIsUnderNoPolicy(t *testing.T) {
	upstream := httpServer(t, echoesStatus)
	s := startForwardProxy(t, upstream, upstream).apply()
	client := s.dial()
	client.asks(proxyGet(upstream), 200)
	client.send(connectTo(upstream))
	client.expect(granted)
	client.asks(originGet(upstream), 200)
	s.counted(outcomes{})
}

func TestTheProxySaysWhatItCannotDo(t *testing.T) {
	upstream, dead := httpServer(t, echoesStatus), refusingAddress(t)
	s := startForwardProxy(t, upstream)
	client := s.dial()
	for request, want := range map[string]string{
		proxyGet("missing"): "could not resolve", connectTo("missing:80"): "could not resolve",
		proxyGet(dead): "was refused", connectTo(dead): "was refused",
	} {
		equal(t, strings.Contains(client.asks(request, 502), want), true)
		client.asks(proxyGet(upstream), 200)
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
		if body := s.dial().asks(request, 400); !strings.Contains(body, want) {
			t.Errorf("%.60q gave %s", request, body)
		}
	}
	// Its own address is refused at the second hop, so nothing goes round for ever.
	client.asks(proxyGet(s.address), 400)
}

func TestANamesOtherAddressesAreTried(t *testing.T) {
	upstream := httpServer(t, echoesStatus)
	s, authority := startForwardProxy(t, upstream), named("half-dead", upstream)
	for range 3 {
		s.dial().asks(proxyGet(authority), 200)
	}
	for range 2 {
		client := s.dial()
		client.send(connectTo(authority))
		client.expect(granted)
		client.asks(originGet(authority), 200)
	}
}

func TestASilentAddressIsLeftForTheNext(t *testing.T) {
	t.Parallel()
	upstream := httpServer(t, echoesStatus)
	blackHoleAt(t, netip.MustParseAddrPort("127.0.0.2:"+portOf(upstream)))
	client, began := startForwardProxy(t, upstream).dial(), time.Now()
	client.asks(proxyGet(named("half-dead", upstream)), 200)
	equal(t, time.Since(began) >= 2*time.Second, true)
}

func TestAConnectionLeavesADeadAddressUnderAPolicy(t *testing.T) {
	upstream := httpServer(t, echoesStatus)
	s := startForwardProxy(t, upstream)
	s.upstream = netip.MustParseAddrPort("127.0.0.2:" + portOf(upstream))
	client := s.apply().dial()
	client.asks(proxyGet(named("half-dead", upstream)), 502)
	client.asks(proxyGet(named("half-dead", upstream)), 200)
	s.counted(outcomes{failures: 1})
}

func TestAnObservingPolicyHidesNoAddress(t *testing.T) {
	upstream := httpServer(t, echoesStatus)
	s := startForwardProxy(t, upstream)
	s.upstream = netip.MustParseAddrPort("127.0.0.2:" + portOf(upstream))
	s.apply(func(p *spec.Policy) { p.Observe = true })
	for range 2 {
		s.dial().asks(proxyGet(named("half-dead", upstream)), 200)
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
	upstream, dns := listen(t), make(heldNames)
	s := newSidecar(t, upstream.address())
	s.address = s.listen("127.0.0.1:0", s.server.forwardDoor(forward.NewDNSCache(s.server.aborting, dns), func(netip.AddrPort) bool { return false }))
	client, authority := s.start().dial(), named("payments", upstream.address())
	client.send(proxyGet(upstream.address()))
	server := upstream.accept()
	server.expect(originGet(upstream.address()))
	server.passes(emptyOK, client)

	client.send(proxyGet(authority))
	<-dns
	must(t, server.CloseWrite())
	s.dial().asks(proxyGet(httpServer(t, echoesStatus)), 200) // By its end the sidecar has heard of the close.
	dns <- struct{}{}
	server = upstream.accept()
	server.expect(originGet(authority))
	server.passes(emptyOK, client)
}

func TestATunnelIsACapturedConnection(t *testing.T) {
	upstream := listen(t)
	s, authority := startForwardProxy(t, upstream.address()).apply(), named("payments", upstream.address())
	client := s.dial()
	client.send(connectTo(authority))
	client.expect(granted)
	server := upstream.accept()
	server.passes("220 ready\r\n", client)
	client.passes("anything\n", server)
	s.counted(outcomes{successes: 1})

	eager, request := s.dial(), "GET / HTTP/1.1\r\nProxy-Kept: 1\r\n\r\n"
	eager.send(connectTo(authority) + request)
	eager.expect(granted)
	server = upstream.accept()
	server.expect(request)
	server.passes("HTTP/1.1 500 Oops\r\nContent-Length: 0\r\n\r\n", eager)
	s.counted(outcomes{successes: 1, failures: 1})
}

func TestAProxiedUpgradeIsSpliced(t *testing.T) {
	upstream := listen(t)
	client := startForwardProxy(t, upstream.address()).dial()
	client.send("GET ws://" + upstream.address() + "/ HTTP/1.1\r\nUpgrade: websocket\r\n\r\n")
	server := upstream.accept()
	server.expect("GET / HTTP/1.1\r\nUpgrade: websocket\r\n\r\n")
	server.passes("HTTP/1.1 101 Switching Protocols\r\n\r\n", client)
	client.passes("\x81\x00", server)
}

func TestATCPPolicyJudgesTheProxysConnections(t *testing.T) {
	tcp := func(p *spec.Policy) { p.Protocol = spec.ProtocolTCP }
	upstream := httpServer(t, echoesStatus)
	s := startForwardProxy(t, upstream).apply(tcp)
	for client, i := s.dial(), 0; i < 3; i++ {
		client.asks(proxyGet(upstream), 200)
	}
	s.counted(outcomes{successes: 1})

	dead := refusingAddress(t)
	s = startForwardProxy(t, dead).apply(tcp, opensAfter(1))
	s.dial().send(proxyGet(dead))
	s.becomes(spec.Open)
}

func TestATunnelsDialEndsWhenItsClientLeaves(t *testing.T) {
	silent := blackHole(t)
	s := startForwardProxy(t, silent)
	client := s.dial()
	client.send(connectTo(silent))
	must(t, client.CloseWrite())
	client.expectEnd(io.EOF)
	s.quiesces()
}

func TestTheProxyClosesAfterARefusalIfItWasAskedTo(t *testing.T) {
	client := startForwardProxy(t, refusingAddress(t)).dial()
	client.asks("GET http://missing/ HTTP/1.1\r\nConnection: close\r\n\r\n", 502)
	client.expectEnd(io.EOF)
}

func TestAServerThatClosesWhileAnotherIsCalledIsDialledAgain(t *testing.T) {
	first, second := listen(t), listen(t)
	s := startForwardProxy(t, first.address()).apply()
	a, b, client := first.address(), second.address(), s.dial()
	for range 2 {
		client.send(proxyGet(a))
		serverA := first.accept()
		serverA.expect(originGet(a))
		serverA.passes(emptyOK, client)
		client.send(proxyGet(b))
		serverB := second.accept()
		serverB.expect(originGet(b))
		must(t, serverA.Close())
		serverB.passes(emptyOK, client)
		must(t, serverB.CloseWrite())
		serverB.expectEnd(io.EOF)
	}
	s.counted(outcomes{successes: 2})
}
