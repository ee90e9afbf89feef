package proxy_test

import (
	"bufio"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	. "github.com/fusebox-operator/fusebox/proxy/internal/sidecartest"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// shutTight has every rule that could refuse a call do so.
func shutTight(p *spec.Policy) {
	for _, edit := range []PolicyEdit{Denying(spec.Caller{Namespace: "office"}), Overridden(spec.ForceOpen), ServerLimit(0)} {
		edit(p)
	}
}

// startProbedPod gives the node's address to a denied caller, so that no test waits for it to be known.
func startProbedPod(t *testing.T, application string, probes ...string) *Pod {
	p := StartPod(t, application, probes...)
	p.Operator.Assign(NodeIP, ReportsCaller)
	return p
}

func TestAnHTTPProbePassesEveryRuleAndIsNotCounted(t *testing.T) {
	for name, protocol := range map[string]PolicyEdit{"Auto": func(*spec.Policy) {}, "TCP": PerConnection} {
		t.Run(name, func(t *testing.T) {
			p := startProbedPod(t, HTTPServer(t, EchoesStatus), "PORT/healthz", "PORT/500?deep=1", "PORT/a b").Protect(shutTight, protocol)
			kubelet := p.From(NodeIP).Client()
			LineGets(t, kubelet, "GET /healthz", 200)
			LineGets(t, kubelet, "GET /500?deep=1", 500)
			LineGets(t, kubelet, "GET /a%20b", 200)
			p.Counted(Outcomes{})
			LineGets(t, kubelet, "GET /", 403) // On the same connection.
		})
	}
}

func TestOnlyTheDeclaredProbePasses(t *testing.T) {
	p := startProbedPod(t, HTTPServer(t, EchoesStatus), "PORT/healthz", "1/elsewhere").Protect(shutTight)
	EachHTTP(t, func(t *testing.T, client func(*Sidecar) *http.Client) {
		node := client(p.From(NodeIP))
		LineGets(t, node, "GET /healthz", 200)
		for _, line := range []string{"GET /healthz/", "GET /healthz?a", "GET /healthz/../admin", "GET /HEALTHZ", "GET /elsewhere", "POST /healthz", "DELETE /healthz"} {
			LineGets(t, node, line, 403)
		}
		Equal(t, CallLine(t, node, "GET /healthz", "a body").Status, 403)
		LineGets(t, client(p.From(ReportsIP)), "GET /healthz", 403, "User-Agent: kube-probe/1.34")
	})
	LineGets(t, p.From(NodeIP).Client(), "GET /healthz", 403, "Connection: Upgrade", "Upgrade: websocket")
}

func TestAProbeFailsWhenTheApplicationIsDead(t *testing.T) {
	p := startProbedPod(t, RefusingAddress(t), "PORT/healthz").Protect(PolicyFallsBack(ToJSONBody("{}")))
	LineGets(t, p.From(NodeIP).Client(), "GET /healthz", 502)
	LineGets(t, p.Client(), "GET /healthz", 200)
}

func TestAGRPCProbePasses(t *testing.T) {
	server, listener := grpc.NewServer(), Listen(t)
	healthpb.RegisterHealthServer(server, health.NewServer())
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	p := startProbedPod(t, listener.Address(), "PORT/grpc.health.v1.Health/Check").Protect(shutTight)

	kubelet := healthpb.NewHealthClient(p.From(NodeIP).GRPCConn(t))
	answer, err := kubelet.Check(t.Context(), &healthpb.HealthCheckRequest{})
	Must(t, err)
	Equal(t, answer.GetStatus(), healthpb.HealthCheckResponse_SERVING)
	p.Counted(Outcomes{})
	_, err = kubelet.List(t.Context(), &healthpb.HealthListRequest{})
	Equal(t, status.Code(err), codes.PermissionDenied)
}

func TestABareProbeIsNeitherRefusedNorCounted(t *testing.T) {
	for name, rules := range map[string][]PolicyEdit{"shut": {shutTight}, "shut, TCP": {shutTight, PerConnection}, "open": nil, "open, TCP": {PerConnection}} {
		t.Run(name, func(t *testing.T) {
			application := Listen(t).Serve(func(conn *net.TCPConn) {
				_, _ = conn.Write([]byte("220 hello"))
				_, _ = io.Copy(io.Discard, conn)
			})
			p := startProbedPod(t, application, "PORT").Protect(rules...)
			kubelet := p.From(NodeIP).Dial()
			Must(t, kubelet.CloseWrite())
			kubelet.Expect("220 hello")
			kubelet.ExpectEnd(io.EOF)
			p.WaitForNoConnections()
			p.Counted(Outcomes{})
		})
	}
}

func TestABareProbeOpensNoWayPastAccess(t *testing.T) {
	p := startProbedPod(t, HTTPServer(t, EchoesStatus), "PORT").Protect(shutTight)
	node := p.From(NodeIP)
	late := node.Dial()
	Gets(t, node.Client(), "http://payments/", 403)
	Gets(t, node.H2CClient(), "http://payments/", 403)
	for _, unrecognised := range []string{"GET  / HTTP/1.1\r\n\r\n", "GET /\r\n", "\x16\x03\r\n" + PlainGET, "\x00"} {
		node.IsReset(unrecognised)
	}
	late.Send(PlainGET)
	Refused(t, bufio.NewReader(late), 403, "denied")

	hasty := StartPodOf(t, StartOperator(t), HTTPServer(t, EchoesStatus), []string{"PORT"}, WithShortDetection)
	hasty.Operator.Assign(NodeIP, ReportsCaller)
	hasty.Protect(shutTight).From(NodeIP).IsReset("") // Silence that lasts is no probe.
}

func TestAnHTTPSProbePassesFromTheNodeAlone(t *testing.T) {
	application := httptest.NewTLSServer(http.HandlerFunc(EchoesStatus))
	t.Cleanup(application.Close)
	p := startProbedPod(t, application.Listener.Addr().String(), "tls:PORT").Protect(shutTight)
	config := application.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
	config.ServerName = "example.com"

	kubelet := tls.Client(p.From(NodeIP).Dial(), config)
	Must(t, kubelet.HandshakeContext(t.Context()))
	p.Counted(Outcomes{})
	Equal(t, tls.Client(p.From(ReportsIP).Dial(), config).HandshakeContext(t.Context()) != nil, true)
	Gets(t, p.From(NodeIP).Client(), "http://payments/", 403)
}

func TestWaitingForABareProbeHoldsUpNoGreetingWhereNothingIsEnforced(t *testing.T) {
	p := startProbedPod(t, Listen(t).Serve(func(conn *net.TCPConn) {
		_, _ = conn.Write([]byte("220 hello"))
		_, _ = io.Copy(io.Discard, conn)
	}), "PORT")
	p.From(NodeIP).Dial().Expect("220 hello")
	p.Protect(Observing).From(NodeIP).Dial().Expect("220 hello")
}
