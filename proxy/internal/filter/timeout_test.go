package filter_test

import (
	"bufio"
	"io"
	"net/http"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	. "github.com/fusebox-operator/fusebox/proxy/internal/sidecartest"
)

func TestACallWhoseCallerLeftEndsAtItsTimeout(t *testing.T) {
	s, client, server := Connect(t, UnderPolicy(t, TimesOutAfter(time.Second)))
	client.Passes(PlainGET, server)
	Must(t, client.Close())
	s.WaitForNoConnections()
}

func TestATimeoutIsA504AndAFailure(t *testing.T) {
	EachHTTP(t, func(t *testing.T, clientOf func(*Sidecar) *http.Client) {
		s := StartSidecar(t, HTTPServer(t, NeverAnswers(make(chan struct{}, 2)))).Apply(OpensAfter(2), TimesOutAfter(50*time.Millisecond))
		client := clientOf(s)
		Equal(t, Gets(t, client, "http://payments/", 504, 504).Header.Get("Fusebox-Reason"), "timeout")
		Gets(t, client, "http://payments/", 503)
		Equal(t, s.Connections(), 1)
	})
}

func TestAGRPCTimeoutIsDeadlineExceeded(t *testing.T) {
	s := StartSidecar(t, GRPCServer(t)).Apply(TimesOutAfter(50 * time.Millisecond))
	got, trailer := s.GRPCClient(t).Call(WaitLimit, Hang)
	Equal(t, got, codes.DeadlineExceeded)
	Equal(t, trailer.Get("fusebox-reason")[0], "timeout")
	s.Counted(Outcomes{Failures: 1})
}

func TestALateResponseIsNeverTakenForTheNext(t *testing.T) {
	upstream := Listen(t)
	s := StartSidecar(t, upstream.Address()).Apply(TimesOutAfter(50 * time.Millisecond))
	client := s.Dial()
	slow := upstream.AcceptPeer()
	client.Passes(PlainGET, slow)
	Refused(t, bufio.NewReader(client), http.StatusGatewayTimeout, "timeout")
	slow.ExpectEnd(io.EOF)

	s.Apply()
	client.Send(PlainGET)
	fresh := upstream.AcceptPeer()
	fresh.Expect(PlainGET)
	fresh.Passes(PlainOK, client)
}

func TestATimeoutSparesASlowUploadAndAResponseInFlight(t *testing.T) {
	const timeout = 500 * time.Millisecond
	s, client, server := Connect(t, UnderPolicy(t, TimesOutAfter(timeout)))
	client.Passes("PUT / HTTP/1.1\r\nContent-Length: 8\r\n\r\nhalf", server)
	time.Sleep(2 * timeout) // Outlasting the timeout is the point.
	server.Passes(PlainOK[:len(PlainOK)-1], client)
	client.Passes("rest", server)
	time.Sleep(2 * timeout)
	server.Passes("k", client)
	s.Counted(Outcomes{Successes: 1})
}
