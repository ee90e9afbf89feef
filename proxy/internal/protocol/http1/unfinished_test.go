package http1_test

import (
	"bufio"
	"io"
	"net/http"
	"testing"

	. "github.com/fusebox-operator/fusebox/proxy/internal/sidecartest"
)

func TestAHeadThatIsCutShortIsRefusedAndNotSent(t *testing.T) {
	s, client, server := Connect(t, UnderPolicy(t))
	client.Send("GET / HTTP/1.1\r\nHost: pay")
	Must(t, client.CloseWrite())
	Refused(t, bufio.NewReader(client), http.StatusBadRequest, "malformed-request")
	server.ExpectEnd(io.EOF)
	s.Counted(Outcomes{})
}

func TestAnUploadThatBreaksAfterItsResponseBeganGetsNoSecondOne(t *testing.T) {
	for response, want := range map[string]Outcomes{PlainOK[:len(PlainOK)-1]: {Ignored: 1}, PlainOK: {Successes: 1}} {
		s, client, server := Connect(t, UnderPolicy(t))
		client.Passes("POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n", server)
		server.Passes(response, client)
		client.Send("zz\r\n")
		client.ExpectEnd(io.EOF)
		server.ExpectEnd(io.EOF)
		s.Counted(want)
	}
}

func TestAnUploadThatIsGivenUpAfterItsResponseIsStillASuccess(t *testing.T) {
	s, client, server := Connect(t, UnderPolicy(t))
	client.Passes("PUT / HTTP/1.1\r\nContent-Length: 8\r\n\r\nhalf", server)
	server.Passes(PlainOK, client)
	Must(t, client.CloseWrite())
	client.ExpectEnd(io.EOF)
	server.ExpectEnd(io.EOF)
	s.Counted(Outcomes{Successes: 1})
}
