package overview

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

func TestRoutesAndTheirParameters(t *testing.T) {
	r := newFixture()
	p := r.connect("shop/web-1", r.publish(payments, "", nil)).counts(made("default", 1, spec.OutcomeSuccess, 0))
	p.Register("v1\x1b[2J", func() []netip.AddrPort { return nil })
	handler := Handler(r.Sources)
	for target, want := range map[string]struct {
		status int
		text   string
	}{
		"/api/circuits":                           {200, `"curve":[0,`},
		"/api/circuits?curves=false":              {200, `"errorPercent":0}]}`},
		"/api/circuits?namespace=blog":            {200, `"circuits":[]`},
		"/api/circuits?curves=no":                 {400, "true or false"},
		"/api/circuits?ns=shop":                   {400, "give any of namespace, name, curves"},
		"/api/circuit":                            {400, "give policy and target"},
		"/api/map?namespace=shop":                 {200, `"target":"shop/payments"`},
		"/api/map?namespace=blog":                 {200, `"calls":[],"starters":{}`},
		"/api/sidecars":                           {200, `[{"namespace":"shop","name":"web-1","version":"v1 [2J"}]`},
		"/api/sidecars?namespace=blog":            {200, `"sidecars":[]`},
		"/api/tree?namespace=shop&workload=web":   {200, `"name":"web"`},
		"/api/tree?namespace=shop&workload=other": {200, `"workloads":[]`},
		"/api/tree?namespace=blog":                {200, `"workloads":[]`},
		"/api/tree?namespace=a&namespace=b":       {400, "once each"},
		"/api/tree?namespace=%zz":                 {400, "malformed"},
		"/api/other":                              {404, ""},

		"/api/circuit?policy=shop/payments&target=shop/payments":              {200, `"transitions":[],"limits":[]`},
		"/api/circuit?policy=shop/payments&target=shop/payments&route=refund": {404, `no circuit to "shop/payments" on route "refund"`},
	} {
		response := httptest.NewRecorder()
		handler.ServeHTTP(response, httptest.NewRequest(http.MethodGet, target, nil))
		if response.Code != want.status || !strings.Contains(response.Body.String(), want.text) {
			t.Errorf("%s: got %d %s", target, response.Code, response.Body)
		}
		same(t, target+" is JSON", response.Header().Get("Content-Type") == "application/json", want.status == http.StatusOK)
	}
}

func TestReadersShareOneBuildForUnderASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		builds := 0
		get := cached(func() int { time.Sleep(10 * time.Millisecond); builds++; return builds })
		var readers sync.WaitGroup
		for i := range 80 {
			readers.Go(func() { time.Sleep(time.Duration(i) * 10 * time.Millisecond); same(t, "build", get(), 1) })
		}
		time.Sleep(time.Second)
		readers.Wait()
		same(t, "the next build", get(), 2)
	})
}

func TestTurbinesSums(t *testing.T) {
	withFixture(t, func(t *testing.T, r *fixture) {
		policy := r.publish(payments, "", func(p *spec.Policy) { p.Bulkhead = &spec.Bulkhead{MaxConcurrent: 10} })
		pool := made("default", 0, spec.OutcomeSuccess, 0)
		pool.Bulkhead = spec.BulkheadUse{Running: 4, Limit: 10}
		r.connect("shop/web-1", policy).counts(made("charge", 30, spec.OutcomeSuccess, 100*time.Millisecond), pool)
		r.connect("shop/web-2", policy).has(tripped("charge", spec.Open)).
			counts(made("charge", 10, spec.OutcomeFailure, 100*time.Millisecond), made("refund", 5, spec.OutcomeSuccess, 0), pool)
		r.connect("shop/web-3", policy).has(tripped("charge", spec.Open)).Disconnect()
		r.connect("shop/web-4", r.publish("shop/unheard", "", nil)).Disconnect()
		time.Sleep(time.Second)

		response := &deadlined{ResponseRecorder: httptest.NewRecorder()}
		Handler(r.Sources).ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/turbine.stream?cluster=default", nil))
		var got []string
		for line := range strings.Lines(response.Body.String()) {
			var e struct {
				Name                                                              string
				IsCircuitBreakerOpen                                              json.RawMessage
				ReportingHosts, ErrorPercentage, RequestCount, CurrentActiveCount int
				RollingCountThreadsExecuted                                       int
				Mean                                                              int `json:"latencyExecute_mean"`
			}
			if data, isEvent := strings.CutPrefix(line, "data: "); isEvent {
				same(t, "error", json.Unmarshal([]byte(data), &e), nil)
				got = append(got, fmt.Sprintf("%s hosts %d open %s errors %d of %d mean %d active %d executed %d", e.Name, e.ReportingHosts,
					e.IsCircuitBreakerOpen, e.ErrorPercentage, e.RequestCount, e.Mean, e.CurrentActiveCount, e.RollingCountThreadsExecuted))
			}
		}
		same(t, "events", strings.Join(got, "\n"), `shop/payments:charge hosts 3 open {"true":2,"false":1} errors 75 of 40 mean 300 active 0 executed 0
shop/payments:refund hosts 2 open false errors 0 of 5 mean 0 active 0 executed 0
shop/payments:default hosts 2 open  errors 0 of 0 mean 0 active 8 executed 45`)
	})
}

// deadlined is a reader that leaves after one round.
type deadlined struct{ *httptest.ResponseRecorder }

func (*deadlined) SetWriteDeadline(time.Time) error { return nil }
func (*deadlined) FlushError() error                { return http.ErrAbortHandler }

func TestTurbineOutlastsTheWriteTimeout(t *testing.T) {
	server := httptest.NewUnstartedServer(Handler(newFixture().Sources))
	server.Config.WriteTimeout = time.Millisecond
	server.Start()
	defer server.Close()
	response, err := server.Client().Get(server.URL + "/turbine.stream")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	for lines, pings := bufio.NewScanner(response.Body), 0; pings < 2; pings += strings.Count(lines.Text(), "ping:") {
		if !lines.Scan() {
			t.Fatalf("the stream ended after %d pings: %v", pings, lines.Err())
		}
	}
}
