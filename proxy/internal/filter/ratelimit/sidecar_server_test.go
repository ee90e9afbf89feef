package ratelimit_test

import (
	"io"
	"net/http"
	"testing"
	"time"

	. "github.com/fusebox-operator/fusebox/proxy/internal/sidecartest"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

func TestRateLimitsKnowCallersByAddress(t *testing.T) {
	EachProtocol(t, func(t *testing.T, proto Protocol) {
		p := StartPod(t, proto.Serve(t, func(Call) bool { return true })).Protect(
			LimitedTo(2, time.Hour, func(l *spec.RateLimit) { l.Callers = spec.CallerMatches{ReportsCaller} }),
			LimitedTo(5, time.Hour, func(l *spec.RateLimit) { l.OtherCallers = true }),
			// An allow list waits longest for a caller to be known, so a busy machine cannot make one a stranger.
			Allowing(ReportsCaller, CheckoutCaller),
		)
		Equal(t, countPassed(t, proto.Connect(t, p.From(ReportsIP)), 10, "quick"), 2)
		Equal(t, countPassed(t, proto.Connect(t, p.From(CheckoutIP)), 10, "quick"), 5)
	})
}

func TestRateLimitByEntranceCountsOnlyCallsMadeForThatPath(t *testing.T) {
	// An entrance this deep is told apart only because a limit names it.
	limit := LimitedTo(1, time.Hour, func(l *spec.RateLimit) { l.Entrance = "/search/all" })
	t.Run("on the policy", func(t *testing.T) { limitsOneEntrance(t, limit) })
	t.Run("on a route", func(t *testing.T) {
		limitsOneEntrance(t, limit, func(p *spec.Policy) {
			p.Routes = []spec.Route{{Name: "reads", Matches: []spec.Match{{Methods: []string{"GET"}}}}}
			p.Routes[0].RateLimits, p.RateLimits = p.RateLimits, nil
		})
	})
}

func limitsOneEntrance(t *testing.T, edits ...PolicyEdit) {
	const traceparent = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
	call := func(client *http.Client, url, trace string) int {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
		request.Header.Set("Traceparent", trace)
		response, err := client.Do(request)
		if err != nil {
			return http.StatusBadGateway
		}
		defer response.Body.Close()
		_, _ = io.Copy(io.Discard, response.Body)
		return response.StatusCode
	}
	ledger := make(chan *http.Client, 1)
	p := StartPod(t, HTTPServer(t, func(w http.ResponseWriter, r *http.Request) {
		client := <-ledger
		ledger <- client
		w.WriteHeader(call(client, "http://ledger/", r.Header.Get("Traceparent")))
	}))
	ledger <- p.Calling(HTTPServer(t, EchoesStatus), edits...).Client()
	client := p.Client()
	for _, c := range []struct {
		path string
		want int
	}{{"/cart", 200}, {"/search/all/shoes", 200}, {"/search/all", 429}, {"/search/allies", 200}, {"/search", 200}, {"/cart", 200}} {
		Equal(t, call(client, "http://payments"+c.path, traceparent), c.want)
	}
}
