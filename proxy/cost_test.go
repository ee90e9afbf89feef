package proxy

import (
	"fmt"
	"io"
	"net"
	"net/netip"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// roundTripper returns a function that makes one call through the sidecar and itself allocates nothing.
func roundTripper(t testing.TB, request, response string, prepare func(*sidecar)) func() {
	s := startSidecar(t, answersEach(t, request, response))
	prepare(s)
	return s.roundTripper(request)
}

func answersEach(t testing.TB, request, response string) string {
	return listen(t).serve(func(conn *net.TCPConn) {
		in, out := []byte(request), []byte(response)
		for _, err := io.ReadFull(conn, in); err == nil; _, err = io.ReadFull(conn, in) {
			_, _ = conn.Write(out)
		}
	})
}

func (s *sidecar) roundTripper(request string) func() {
	client, out, in := s.dial(), []byte(request), make([]byte, 4096)
	return func() {
		_, err := client.Write(out)
		if err == nil {
			_, err = client.Read(in) // Each response is one segment.
		}
		if err != nil {
			s.t.Fatal(err)
		}
	}
}

func headlineRules(p *spec.Policy) {
	p.Timeout = spec.Duration(longEnough)
	p.Bulkhead = &spec.Bulkhead{MaxConcurrent: 100, MaxWait: spec.Duration(time.Second)}
}

func manyRules(p *spec.Policy) {
	headlineRules(p)
	p.Breaker.Key = &spec.Key{From: spec.FromHeader, Name: "X-Tenant"}
	p.Retry = &spec.Retry{MaxAttempts: 2, Backoff: spec.Duration(time.Millisecond), BudgetPercent: 20}
	p.Fallback = &spec.Fallback{When: []spec.FallbackTrigger{spec.Failed}, Response: &spec.FallbackResponse{Status: 200, ContentType: "text/plain"}}
	for i := range 64 {
		name := fmt.Sprintf("r%d", i)
		p.Routes = append(p.Routes, spec.Route{Name: name, Matches: []spec.Match{{PathPrefix: "/" + name}}})
	}
}

const tracedGET = "GET /search HTTP/1.1\r\nHost: payments\r\nTraceparent: 00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01\r\n\r\n"

func serverRules(p *spec.Policy) {
	for _, edit := range []edit{headlineRules, allowing(checkoutCaller), serverOverload(100), serverLimit(1_000_000)} {
		edit(p)
	}
	p.RateLimits[0].Per, p.RateLimits[0].Key = spec.Duration(time.Second), &spec.Key{From: spec.FromCaller}
}

func TestARequestAllocatesNothing(t *testing.T) {
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector empties pools at random")
	}
	const chunked = "Transfer-Encoding: chunked\r\nConnection: keep-alive\r\n\r\n2\r\nok\r\n0\r\nA: b\r\n\r\n"
	for name, c := range map[string]struct {
		request, response string
		prepare           func(*sidecar)
	}{
		"no policy":                          {plainGET, plainOK, func(*sidecar) {}},
		"a policy":                           {plainGET, plainOK, func(s *sidecar) { s.apply() }},
		"a host policy":                      {plainGET, plainOK, func(s *sidecar) { s.applyToHost("payments") }},
		"the headline's rules":               {plainGET, plainOK, func(s *sidecar) { s.apply(headlineRules) }},
		"routes, keys, retry and a fallback": {"PUT /r63?id=1 HTTP/1.1\r\nX-Tenant: a\r\nContent-Length: 1\r\n\r\nx", plainOK, func(s *sidecar) { s.apply(manyRules) }},
		"chunks":                             {"POST / HTTP/1.1\r\n" + chunked, "HTTP/1.1 200 OK\r\n" + chunked, func(s *sidecar) { s.apply() }},
		"failures":                           {plainGET, "HTTP/1.1 500 \r\nContent-Length: 0\r\n\r\n", func(s *sidecar) { s.apply(opensAfter(spec.MaxCalls)) }},
		"an open circuit":                    {plainGET, "HTTP/1.1 500 \r\nContent-Length: 0\r\n\r\n", func(s *sidecar) { s.apply(opensAfter(1)) }},
	} {
		t.Run(name, func(t *testing.T) {
			equal(t, testing.AllocsPerRun(500, roundTripper(t, c.request, c.response, c.prepare)), 0)
		})
	}
	for name, from := range map[string]netip.Addr{"an inbound call": checkoutIP, "a denial": reportsIP} {
		t.Run(name, func(t *testing.T) {
			p := startPod(t, answersEach(t, tracedGET, plainOK)).protect(serverRules)
			equal(t, testing.AllocsPerRun(500, p.from(from).roundTripper(tracedGET)), 0)
		})
	}
}

func BenchmarkRequest(b *testing.B) {
	call := roundTripper(b, plainGET, plainOK, func(s *sidecar) { s.apply(headlineRules) })
	call()
	b.ReportAllocs()
	for b.Loop() {
		call()
	}
}

func BenchmarkInboundRequest(b *testing.B) {
	call := startPod(b, answersEach(b, tracedGET, plainOK)).protect(serverRules).roundTripper(tracedGET)
	call()
	b.ReportAllocs()
	for b.Loop() {
		call()
	}
}
