package filter_test

import (
	"bufio"
	"net"
	"net/http"
	"testing"

	"google.golang.org/grpc/codes"

	. "github.com/fusebox-operator/fusebox/proxy/internal/sidecartest"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

func TestAccessGoesByTheCallersAddress(t *testing.T) {
	for name, c := range map[string]struct {
		rule                        PolicyEdit
		checkout, reports, stranger int
	}{
		"allow":             {Allowing(CheckoutCaller), 200, 403, 403},
		"allow a namespace": {Allowing(spec.Caller{Namespace: "office"}), 403, 200, 403},
		"deny":              {Denying(CheckoutCaller), 403, 200, 200},
		"deny a namesake":   {Denying(spec.Caller{Namespace: "office", ServiceAccount: "checkout"}), 200, 200, 200},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := StartPod(t, HTTPServer(t, EchoesStatus)).Protect(c.rule)
			EachHTTP(t, func(t *testing.T, client func(*Sidecar) *http.Client) {
				Gets(t, client(p.From(CheckoutIP)), "http://payments/", c.checkout, c.checkout)
				Gets(t, client(p.From(ReportsIP)), "http://payments/", c.reports)
				LineGets(t, client(p.From(StrangerIP)), "GET /", c.stranger, "X-Forwarded-For: "+CheckoutIP.String())
			})
		})
	}
}

func TestADenialIsCountedReachesNothingAndHasNoFallback(t *testing.T) {
	application := Listen(t)
	p := StartPod(t, application.Address()).Protect(Allowing(CheckoutCaller), PolicyFallsBack(ToJSONBody("{}")))
	denied := p.From(ReportsIP).Dial()
	denied.Send(PlainGET + PlainGET)
	answers := bufio.NewReader(denied)
	Equal(t, Refused(t, answers, 403, "denied"), false)
	Refused(t, answers, 403, "denied")
	p.From(ReportsIP).IsReset("\x00")
	p.Counted(Outcomes{Refused: 3})

	p.Dial().Passes("\x00the first connection that it sees", application.AcceptPeer())
}

func TestGRPCIsDeniedInItsOwnTerms(t *testing.T) {
	p := StartPod(t, GRPCServer(t)).Protect(Allowing(CheckoutCaller))
	p.GRPCClient(t).Passes(codes.OK)
	code, trailer := p.From(ReportsIP).GRPCClient(t).Call(WaitLimit, codes.OK)
	Equal(t, code, codes.PermissionDenied)
	Equal(t, trailer.Get("fusebox-reason")[0], "denied")
}

func TestAServerThatSpeaksFirstGreetsOnlyThoseWhoAreAllowed(t *testing.T) {
	for name, protocol := range map[string]PolicyEdit{"Auto": func(*spec.Policy) {}, "TCP": PerConnection} {
		t.Run(name, func(t *testing.T) {
			application := Listen(t).Serve(func(conn *net.TCPConn) {
				_, _ = conn.Write([]byte("220 hello"))
				_, _ = conn.Read(make([]byte, 1))
			})
			p := StartPodOf(t, StartOperator(t), application, nil, WithShortDetection).Protect(protocol, Allowing(CheckoutCaller))
			p.Dial().Expect("220 hello")
			p.From(ReportsIP).IsReset("")
		})
	}
}

func bypassedClusterWide(p *spec.Policy) { p.ClusterBypass = &spec.Override{State: spec.Bypass} }

func TestNoBypassTurnsAccessOff(t *testing.T) {
	for name, bypass := range map[string]PolicyEdit{
		"the policy's":  Overridden(spec.Bypass),
		"the cluster's": func(p *spec.Policy) { Overridden(spec.ForceOpen)(p); bypassedClusterWide(p) },
		"a route's": RoutedAs("all", spec.Match{PathPrefix: "/"}, func(r *spec.Route) {
			r.Override = &spec.Override{State: spec.Bypass}
		}),
	} {
		t.Run(name, func(t *testing.T) {
			p := StartPod(t, HTTPServer(t, EchoesStatus)).Protect(Allowing(CheckoutCaller), bypass, OpensAfter(1), ServerLimit(0),
				ServerOverload(1))
			EachHTTP(t, func(t *testing.T, client func(*Sidecar) *http.Client) {
				Gets(t, client(p.Sidecar), "http://payments/500", 500, 500, 500)
				Gets(t, client(p.From(ReportsIP)), "http://payments/", 403)
			})
			Equal(t, p.Table.HasAccessList(p.Upstream.Port()), true)

			// The application would take bare line ends, and a passive relay splices what it cannot parse.
			denied := p.From(ReportsIP).Dial()
			denied.Send("GET / HTTP/1.1\nHost: payments\n\n")
			Refused(t, bufio.NewReader(denied), 400, "malformed-request")
		})
	}
}

func TestObservedAccessCountsAndDeniesNobody(t *testing.T) {
	p := StartPod(t, HTTPServer(t, EchoesStatus)).Protect(Allowing(CheckoutCaller), Observing)
	Gets(t, p.From(StrangerIP).Client(), "http://payments/", 200, 200)
	p.Counted(Outcomes{Refused: 2})
	Equal(t, p.Table.HasAccessList(p.Upstream.Port()), false)
}

func TestAReusedAddressDoesNotInheritRights(t *testing.T) {
	p := StartPod(t, HTTPServer(t, EchoesStatus)).Protect(Allowing(CheckoutCaller))
	open := p.Client()
	Gets(t, open, "http://payments/", 200)
	for _, c := range []struct {
		owner  spec.Caller
		status int
	}{{spec.Caller{}, 403}, {CheckoutCaller, 200}, {ReportsCaller, 403}} {
		p.Operator.Assign(CheckoutIP, c.owner)
		Eventually(t, "the new owner", func() bool { return Get(t.Context(), open, "http://payments/").Status == c.status })
	}
	Gets(t, p.Client(), "http://payments/", 403)
}

func TestANewPodsFirstCallWaitsForItsAddressToBeKnown(t *testing.T) {
	p := StartPod(t, HTTPServer(t, EchoesStatus)).Protect(Allowing(CheckoutCaller))
	client := p.From(StrangerIP).Dial()
	client.Send(PlainGET)
	Must(t, client.CloseWrite()) // As a shell pipe does, which is not giving up.
	p.Operator.WaitFor(t, "the question", func() bool { return p.Operator.Identified[StrangerIP] })
	p.Operator.Assign(StrangerIP, CheckoutCaller)
	client.Expect("HTTP/1.1 200 OK")
}

func TestAnAllowListTakesHoldOnOpenConnectionsAndDeniesNoFriend(t *testing.T) {
	EachHTTP(t, func(t *testing.T, client func(*Sidecar) *http.Client) {
		p := StartPod(t, HTTPServer(t, EchoesStatus))
		friend, foe := client(p.Sidecar), client(p.From(ReportsIP))
		Gets(t, friend, "http://payments/", 200)
		Gets(t, foe, "http://payments/", 200)
		p.Operator.WaitFor(t, "both addresses", func() bool { return len(p.Operator.Identified) == 2 })
		p.Protect(Allowing(CheckoutCaller))
		Eventually(t, "a denial", func() bool {
			Gets(t, friend, "http://payments/", 200)
			return Get(t.Context(), foe, "http://payments/").Status == 403
		})
	})
}

func TestCallersKeepTheirRightsWhileTheOperatorIsDown(t *testing.T) {
	p := StartPod(t, HTTPServer(t, EchoesStatus)).Protect(Allowing(CheckoutCaller))
	open := p.Client()
	Gets(t, open, "http://payments/", 200)
	p.Operator.SetDown(true)
	Eventually(t, "the feed to fall", func() bool { return !p.Table.Connected() })
	Gets(t, open, "http://payments/", 200)
	Gets(t, p.Client(), "http://payments/", 200)

	p.Operator.Assign(CheckoutIP, ReportsCaller)
	p.Operator.SetDown(false)
	Eventually(t, "what changed meanwhile", func() bool { return Get(t.Context(), open, "http://payments/").Status == 403 })
}

func TestDeniedClientsCannotUseUpTheConnectionLimit(t *testing.T) {
	p := StartPodOf(t, StartOperator(t), HTTPServer(t, EchoesStatus), nil, WithMaxConnections(16)).Protect(Allowing(CheckoutCaller))
	for range 2 {
		denied := p.From(ReportsIP).Dial()
		denied.Send(PlainGET)
		denied.Expect("HTTP/1.1 403")
	}
	p.From(ReportsIP).IsReset(PlainGET)
	Gets(t, p.Client(), "http://payments/", 200)
}
