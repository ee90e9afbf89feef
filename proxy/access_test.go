package proxy

import (
	"bufio"
	"net"
	"net/http"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

func TestAccessGoesByTheCallersAddress(t *testing.T) {
	for name, c := range map[string]struct {
		rule                        edit
		checkout, reports, stranger int
	}{
		"allow":             {allowing(checkoutCaller), 200, 403, 403},
		"allow a namespace": {allowing(spec.Caller{Namespace: "office"}), 403, 200, 403},
		"deny":              {denying(checkoutCaller), 403, 200, 200},
		"deny a namesake":   {denying(spec.Caller{Namespace: "office", ServiceAccount: "checkout"}), 200, 200, 200},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := startPod(t, httpServer(t, echoesStatus)).protect(c.rule)
			eachHTTP(t, func(t *testing.T, client func(*sidecar) *http.Client) {
				gets(t, client(p.from(checkoutIP)), "http://payments/", c.checkout, c.checkout)
				gets(t, client(p.from(reportsIP)), "http://payments/", c.reports)
				lineGets(t, client(p.from(strangerIP)), "GET /", c.stranger, "X-Forwarded-For: "+checkoutIP.String())
			})
		})
	}
}

func TestADenialIsCountedReachesNothingAndHasNoFallback(t *testing.T) {
	application := listen(t)
	p := startPod(t, application.address()).protect(allowing(checkoutCaller), policyFallsBack(toJSONBody("{}")))
	denied := p.from(reportsIP).dial()
	denied.send(plainGET + plainGET)
	answers := bufio.NewReader(denied)
	equal(t, refused(t, answers, 403, "denied"), false)
	refused(t, answers, 403, "denied")
	p.from(reportsIP).isReset("\x00")
	p.counted(outcomes{refused: 3})

	p.dial().passes("\x00the first connection that it sees", application.accept())
}

func TestGRPCIsDeniedInItsOwnTerms(t *testing.T) {
	p := startPod(t, grpcServer(t)).protect(allowing(checkoutCaller))
	p.grpcClient(t).passes(codes.OK)
	code, trailer := p.from(reportsIP).grpcClient(t).call(longEnough, codes.OK)
	equal(t, code, codes.PermissionDenied)
	equal(t, trailer.Get("fusebox-reason")[0], "denied")
}

func TestAServerThatSpeaksFirstGreetsOnlyThoseWhoAreAllowed(t *testing.T) {
	for name, protocol := range map[string]edit{"Auto": func(*spec.Policy) {}, "TCP": perConnection} {
		t.Run(name, func(t *testing.T) {
			application := listen(t).serve(func(conn *net.TCPConn) {
				_, _ = conn.Write([]byte("220 hello"))
				_, _ = conn.Read(make([]byte, 1))
			})
			p := startPodOf(t, startOperator(t), application, nil, impatient).protect(protocol, allowing(checkoutCaller))
			p.dial().expect("220 hello")
			p.from(reportsIP).isReset("")
		})
	}
}

func bypassedClusterWide(p *spec.Policy) { p.ClusterBypass = &spec.Override{State: spec.Bypass} }

func TestNoBypassTurnsAccessOff(t *testing.T) {
	for name, bypass := range map[string]edit{
		"the policy's":  overridden(spec.Bypass),
		"the cluster's": func(p *spec.Policy) { overridden(spec.ForceOpen)(p); bypassedClusterWide(p) },
		"a route's":     routedAs("all", spec.Match{PathPrefix: "/"}, func(r *spec.Route) { r.Override = &spec.Override{State: spec.Bypass} }),
	} {
		t.Run(name, func(t *testing.T) {
			p := startPod(t, httpServer(t, echoesStatus)).protect(allowing(checkoutCaller), bypass, opensAfter(1), serverLimit(0), serverOverload(1))
			eachHTTP(t, func(t *testing.T, client func(*sidecar) *http.Client) {
				gets(t, client(p.sidecar), "http://payments/500", 500, 500, 500)
				gets(t, client(p.from(reportsIP)), "http://payments/", 403)
			})
			equal(t, p.table.HasAccessList(p.upstream.Port()), true)

			// The application would take bare line ends, and a passive relay splices what it cannot parse.
			denied := p.from(reportsIP).dial()
			denied.send("GET / HTTP/1.1\nHost: payments\n\n")
			refused(t, bufio.NewReader(denied), 400, "malformed-request")
		})
	}
}

func TestObservedAccessCountsAndDeniesNobody(t *testing.T) {
	p := startPod(t, httpServer(t, echoesStatus)).protect(allowing(checkoutCaller), observing)
	gets(t, p.from(strangerIP).client(), "http://payments/", 200, 200)
	p.counted(outcomes{refused: 2})
	equal(t, p.table.HasAccessList(p.upstream.Port()), false)
}

func TestAReusedAddressDoesNotInheritRights(t *testing.T) {
	p := startPod(t, httpServer(t, echoesStatus)).protect(allowing(checkoutCaller))
	open := p.client()
	gets(t, open, "http://payments/", 200)
	for _, c := range []struct {
		owner  spec.Caller
		status int
	}{{spec.Caller{}, 403}, {checkoutCaller, 200}, {reportsCaller, 403}} {
		p.operator.assign(checkoutIP, c.owner)
		eventually(t, "the new owner", func() bool { return get(t.Context(), open, "http://payments/").status == c.status })
	}
	gets(t, p.client(), "http://payments/", 403)
}

func TestANewPodsFirstCallWaitsForItsAddressToBeKnown(t *testing.T) {
	p := startPod(t, httpServer(t, echoesStatus)).protect(allowing(checkoutCaller))
	client := p.from(strangerIP).dial()
	client.send(plainGET)
	must(t, client.CloseWrite()) // As a shell pipe does, which is not giving up.
	p.operator.sees(t, "the question", func() bool { return p.operator.identified[strangerIP] })
	p.operator.assign(strangerIP, checkoutCaller)
	client.expect("HTTP/1.1 200 OK")
}

func TestAnAllowListTakesHoldOnOpenConnectionsAndDeniesNoFriend(t *testing.T) {
	eachHTTP(t, func(t *testing.T, client func(*sidecar) *http.Client) {
		p := startPod(t, httpServer(t, echoesStatus))
		friend, foe := client(p.sidecar), client(p.from(reportsIP))
		gets(t, friend, "http://payments/", 200)
		gets(t, foe, "http://payments/", 200)
		p.operator.sees(t, "both addresses", func() bool { return len(p.operator.identified) == 2 })
		p.protect(allowing(checkoutCaller))
		eventually(t, "a denial", func() bool {
			gets(t, friend, "http://payments/", 200)
			return get(t.Context(), foe, "http://payments/").status == 403
		})
	})
}

func TestCallersKeepTheirRightsWhileTheOperatorIsDown(t *testing.T) {
	p := startPod(t, httpServer(t, echoesStatus)).protect(allowing(checkoutCaller))
	open := p.client()
	gets(t, open, "http://payments/", 200)
	p.operator.setDown(true)
	eventually(t, "the feed to fall", func() bool { return !p.table.Connected() })
	gets(t, open, "http://payments/", 200)
	gets(t, p.client(), "http://payments/", 200)

	p.operator.assign(checkoutIP, reportsCaller)
	p.operator.setDown(false)
	eventually(t, "what changed meanwhile", func() bool { return get(t.Context(), open, "http://payments/").status == 403 })
}

func TestDeniedClientsCannotFillTheRoom(t *testing.T) {
	p := startPodOf(t, startOperator(t), httpServer(t, echoesStatus), nil, func(s *Server) { s.inbound.limit = 16 }).protect(allowing(checkoutCaller))
	for range 2 {
		denied := p.from(reportsIP).dial()
		denied.send(plainGET)
		denied.expect("HTTP/1.1 403")
	}
	p.from(reportsIP).isReset(plainGET)
	gets(t, p.client(), "http://payments/", 200)
}
