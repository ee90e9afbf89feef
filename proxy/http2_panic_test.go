package proxy_test

import (
	"bytes"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/fusebox-operator/fusebox/proxy"
	. "github.com/fusebox-operator/fusebox/proxy/internal/sidecartest"
)

func TestAnHTTP2PanicIsLoggedReturnsItsPermitsAndBlamesNoTarget(t *testing.T) {
	arrived := make(chan struct{}, 1)
	upstream := HTTPServer(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/hang" {
			NeverAnswers(arrived)(w, r)
		}
	})
	var log bytes.Buffer
	s := NewSidecar(t, upstream, func(o *proxy.LoopbackOptions) { o.Log = slog.New(slog.NewTextHandler(&log, nil)) })
	var err error
	s.Address, err = s.Server.ListenPanickingFor(t.Context(), s.Upstream, "bug")
	Must(t, err)
	// One failure would open the circuit, and one lost permit would refuse every later call.
	s.Start().Apply(OpensAfter(1), AbandonedAfter(time.Millisecond), BulkheadOf(1, 0))
	bystander, victim := s.H2CClient(), s.H2CClient()
	Gets(t, bystander, "http://payments/", 200)

	hung := make(chan Reply, 1)
	go func() { hung <- Get(t.Context(), victim, "http://payments/hang") }()
	Receive(t, arrived)
	time.Sleep(time.Millisecond) // The call has now waited long enough to count as a failure, had its caller left.
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://payments/", nil)
	Must(t, err)
	request.Host = "bug"
	if response, err := victim.Do(request); err == nil {
		response.Body.Close()
		t.Fatal("the call that panicked was answered")
	}
	Equal(t, Receive(t, hung).Err != nil, true)

	Eventually(t, "only the bystander's connection", func() bool { return s.Connections() == 1 })
	Gets(t, bystander, "http://payments/", 200)
	s.Counted(Outcomes{Successes: 2, Ignored: 1})
	if text := log.String(); !strings.Contains(text, "a relay panicked") || !strings.Contains(text, "panickingRouter.Route") {
		t.Errorf("the log lacks the panic or its stack: %s", text)
	}
}
