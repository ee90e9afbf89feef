package http1_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	. "github.com/fusebox-operator/fusebox/proxy/internal/sidecartest"
)

func brokenResponses() map[string]string {
	responses := map[string]string{
		"not HTTP":        "SSH-2.0",
		"an unasked 101":  "HTTP/1.1 101 Switching Protocols\r\n\r\n",
		"a two-digit 200": "HTTP/1.1 20 OK\r\n\r\n",
		"a head too long": headOfSize("HTTP/1.1 204 No Content", 64<<10+1),
	}
	for name, rest := range Ambiguous {
		responses[name] = "HTTP/1.1 200 OK\r\n" + rest
	}
	return responses
}

func TestAnAmbiguousRequestIsRefusedAndNothingOfItIsSent(t *testing.T) {
	for name, request := range BrokenRequests() {
		t.Run(name, func(t *testing.T) {
			s, client, server := Connect(t, UnderPolicy(t))
			client.Passes(PlainGET, server)
			server.Passes(PlainOK, client)
			client.Send(request + PlainGET)
			Equal(t, Refused(t, bufio.NewReader(client), http.StatusBadRequest, "malformed-request"), true)
			client.ExpectEnd(io.EOF)
			server.ExpectEnd(io.EOF)
			s.Counted(Outcomes{Successes: 1})
		})
	}
}

func TestAnAmbiguousResponseIsA502AndAFailure(t *testing.T) {
	for name, response := range brokenResponses() {
		t.Run(name, func(t *testing.T) {
			s, client, server := Connect(t, UnderPolicy(t))
			client.Passes(PlainGET, server)
			server.Send(response)
			Equal(t, Refused(t, bufio.NewReader(client), http.StatusBadGateway, "malformed-response"), true)
			client.ExpectEnd(io.EOF)
			s.Counted(Outcomes{Failures: 1})
		})
	}
}

func TestUnderNoPolicyNothingIsRefused(t *testing.T) {
	noPolicy := func(upstream string) *Sidecar { return StartSidecar(t, upstream) }
	requests := BrokenRequests()
	requests["a head too long"] = headOfSize("GET / HTTP/1.1", 80<<10)
	for _, request := range requests {
		_, client, server := Connect(t, noPolicy)
		client.Passes(PlainGET, server)
		server.Passes(PlainOK, client)
		client.Passes(request, server)
		server.Passes("anything", client)
	}
	for _, response := range brokenResponses() {
		_, client, server := Connect(t, noPolicy)
		client.Passes(PlainGET, server)
		server.Passes(response, client)
		client.Passes("anything", server)
	}
}

func TestAHeadOver64KiBGets431(t *testing.T) {
	for _, request := range []string{headOfSize("GET / HTTP/1.1", 64<<10+1), "GET /" + strings.Repeat("x", 8<<20)} {
		_, client, server := Connect(t, UnderPolicy(t))
		client.Send(request)
		Refused(t, bufio.NewReader(client), http.StatusRequestHeaderFieldsTooLarge, "head-too-large")
		server.ExpectEnd(io.EOF)
	}
}

func TestAChunkThatGoesWrongLater(t *testing.T) {
	const chunkedSoFar = "Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n"
	t.Run("in a request is refused and ignored", func(t *testing.T) {
		s, client, server := Connect(t, UnderPolicy(t))
		client.Passes("POST / HTTP/1.1\r\n"+chunkedSoFar, server)
		client.Send("zz\r\n")
		Refused(t, bufio.NewReader(client), http.StatusBadRequest, "malformed-request")
		server.ExpectEnd(io.EOF)
		s.Counted(Outcomes{Ignored: 1})
	})
	t.Run("in a response cuts it and is a failure", func(t *testing.T) {
		s, client, server := Connect(t, UnderPolicy(t))
		client.Passes(PlainGET, server)
		server.Passes("HTTP/1.1 200 OK\r\n"+chunkedSoFar, client)
		server.Send("zz\r\n")
		client.ExpectEnd(io.EOF)
		s.Counted(Outcomes{Failures: 1})
	})
}

func TestARefusalKeepsTheConnectionInStep(t *testing.T) {
	s := OpenCircuit(t)
	client := s.Dial()
	responses := bufio.NewReader(client)
	body := PlainGET + strings.Repeat("x", 64<<10-len(PlainGET))
	for _, request := range [][2]string{
		{fmt.Sprintf("POST / HTTP/1.1\r\nContent-Length: %d\r\n\r\n", len(body)), body},
		{"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n3\r\na", "bc\r\n0\r\n\r\n"},
		{"GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n", ""},
	} {
		client.Send(request[0])
		Equal(t, Refused(t, responses, http.StatusServiceUnavailable, "circuit-open"), false)
		client.Send(request[1])
	}
	client.Send("HEAD / HTTP/1.1\r\n\r\n")
	response, err := http.ReadResponse(responses, &http.Request{Method: http.MethodHead})
	Must(t, err)
	Must(t, response.Body.Close())
	Equal(t, response.StatusCode, http.StatusServiceUnavailable)

	s.HalfOpen()
	client.Send(PlainGET)
	line, err := responses.ReadString('\n')
	Must(t, err)
	Equal(t, line, "HTTP/1.1 200 OK\r\n")
}

func TestARefusalReachesAClientThatReadsOnlyAfterALargeUpload(t *testing.T) {
	const size = 16 << 20
	client := OpenCircuit(t).Dial()
	client.Send(fmt.Sprintf("POST / HTTP/1.1\r\nContent-Length: %d\r\n\r\n%s", size, strings.Repeat("x", size)))
	Equal(t, Refused(t, bufio.NewReader(client), http.StatusServiceUnavailable, "circuit-open"), true)
	client.ExpectEnd(io.EOF)
}
