package proxy_test

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	. "github.com/fusebox-operator/fusebox/proxy/internal/sidecartest"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

func TestNoKeysValueTravelsUpTheFeed(t *testing.T) {
	t.Parallel()
	const secret = "hunter2"
	for key, value := range map[spec.Key]string{
		{From: spec.FromHeader, Name: "Authorization"}: secret,
		{From: spec.FromQuery, Name: "token"}:          secret,
		{From: spec.FromCookie, Name: "session"}:       secret,
		{From: spec.FromPathParam, Name: "id"}:         secret,
		{From: spec.FromPath}:                          "/accounts/" + secret,
		{From: spec.FromClientIP}:                      CheckoutIP.String(),
	} {
		t.Run(string(key.From), func(t *testing.T) {
			t.Parallel()
			failing := func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) }
			p := StartPod(t, HTTPServer(t, failing)).Protect(OpensAfter(1), func(p *spec.Policy) {
				route, breaker := spec.Route{Name: "accounts", Matches: []spec.Match{{Path: "/accounts/{id}"}}}, *p.Breaker
				breaker.Key = &key
				route.Breaker = &breaker
				route.RateLimits = []spec.RateLimit{
					{Name: "each", Count: 100, Concurrent: true, Key: &key}, {Name: "all", Count: 100, Concurrent: true, Shared: true},
				}
				p.Routes = []spec.Route{route}
			})
			for _, want := range []int{500, 503} {
				LineGets(t, p.Client(), "GET /accounts/"+secret+"?token="+secret, want, "Authorization: "+secret, "Cookie: session="+secret)
			}

			var said []byte
			var err error
			p.Operator.WaitFor(t, "the calls", func() bool {
				said, err = json.Marshal(spec.SidecarMessage{Report: new(p.Table.Report()), Global: &p.Operator.Usage, Stats: p.Operator.Stats})
				return len(p.Operator.Stats) > 0 && len(p.Operator.Usage.Demands) > 0
			})
			Must(t, err)
			if text := string(said); strings.Contains(text, value) || !strings.Contains(text, spec.HashKey([]byte(value)).String()) {
				t.Errorf("the sidecar says %s", text)
			}
		})
	}
}
