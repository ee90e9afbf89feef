package fallback_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	. "github.com/fusebox-operator/fusebox/proxy/internal/sidecartest"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

func TestFallbackServiceGetsOnlyWhatIsSafeToRepeat(t *testing.T) {
	EachHTTP(t, func(t *testing.T, clientOf func(*Sidecar) *http.Client) {
		yes, toBackup := true, routeFallsBack(ToBackupAt(HTTPServer(t, BackupService)))
		rules := []PolicyEdit{
			RoutedUnder("search", toBackup, func(r *spec.Route) { r.Idempotent = &yes }),
			RoutedUnder("open", toBackup, func(r *spec.Route) { r.Override = &spec.Override{State: spec.ForceOpen} }),
			RoutedAs("rest", spec.Match{}, toBackup),
		}
		up := clientOf(StartSidecar(t, HTTPServer(t, AnswersAsQueried)).Apply(rules...))
		down := clientOf(StartSidecar(t, RefusingAddress(t)).Apply(rules...))
		largest, tooLarge := strings.Repeat("x", protocol.MaxRetained), strings.Repeat("x", protocol.MaxRetained+1)
		for _, c := range []struct {
			client             *http.Client
			line, body, reason string
		}{
			{up, "PUT /a", largest, "upstream-failure"},
			{up, "POST /search", "words", "upstream-failure"},
			{up, "POST /open", tooLarge, "circuit-open"},
			{down, "POST /a", "an order", "upstream-unreachable"},
		} {
			got := CallLine(t, c.client, c.line+"?status=500", c.body).Marked(t, "service", c.reason)
			Equal(t, got.Body == "backup: "+c.line+" "+c.body, true)
		}
		for line, body := range map[string]string{"POST /a": "an order", "PUT /a": tooLarge} {
			Equal(t, CallLine(t, up, line+"?status=500", body).Marked(t, "", "").Body, "from the target")
		}
		Equal(t, LineGets(t, up, "GET /a", 200).Body, "from the target")
	})
}

func TestFallbackServiceThatFailsTooLeavesTheTargetsFailure(t *testing.T) {
	EachHTTP(t, func(t *testing.T, clientOf func(*Sidecar) *http.Client) {
		for _, backup := range []string{HTTPServer(t, BackupService), RefusingAddress(t)} {
			s := StartSidecar(t, HTTPServer(t, AnswersAsQueried)).Apply(OpensAfter(1), PolicyFallsBack(ToBackupAt(backup)))
			client := clientOf(s)
			got := LineGets(t, client, "GET /?status=507&backup=500", 507).Marked(t, "", "upstream-failure")
			Equal(t, strings.Contains(got.Body, "the target answered 507, and the fallback Service backup failed too"), true)
			Equal(t, LineGets(t, client, "GET /?backup=500", 503).Marked(t, "", "circuit-open").Header.Get("Retry-After") != "", true)
			s.Counted(Outcomes{Failures: 1, Refused: 1})
		}
	})
}

func TestFallbackServiceAnswersWithAnyStatusThatIsNoFailure(t *testing.T) {
	EachHTTP(t, func(t *testing.T, clientOf func(*Sidecar) *http.Client) {
		client := clientOf(StartSidecar(t, HTTPServer(t, AnswersAsQueried)).Apply(
			PolicyFallsBack(ToBackupAt(HTTPServer(t, BackupService)), ToJSONBody(`{}`)),
			func(p *spec.Policy) { p.Failures.IgnoredHTTPStatuses = []spec.StatusRange{{From: 501, To: 501}} }))
		for _, code := range []int{404, 501} {
			LineGets(t, client, fmt.Sprint("GET /?status=500&backup=", code), code).Marked(t, "service", "upstream-failure")
		}
	})
}

func TestFallbackServiceHasATimeoutOfItsOwn(t *testing.T) {
	EachHTTP(t, func(t *testing.T, clientOf func(*Sidecar) *http.Client) {
		t.Parallel()
		client := clientOf(StartSidecar(t, HTTPServer(t, AnswersAsQueried)).Apply(TimesOutAfter(2*time.Second),
			PolicyFallsBack(ToBackupAt(HTTPServer(t, BackupService)), ToJSONBody(`{}`)),
			RoutedUnder("brief", func(r *spec.Route) { r.Timeout = spec.Duration(20 * time.Millisecond) })))
		LineGets(t, client, "GET /?status=hang", 200).Marked(t, "service", "timeout")
		LineGets(t, client, "GET /brief?status=hang&backup=hang", 200).Marked(t, "response", "timeout")
	})
}

func TestFallbackServiceIsHeldToMaxConcurrent(t *testing.T) {
	EachHTTP(t, func(t *testing.T, clientOf func(*Sidecar) *http.Client) {
		arrived := make(chan struct{}, 1)
		backup := HTTPServer(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/held" {
				arrived <- struct{}{}
			}
			BackupService(w, r)
		})
		client := clientOf(StartSidecar(t, RefusingAddress(t)).Apply(RoutedUnder("inherits"),
			PolicyFallsBack(ToBackupAt(backup), ToJSONBody(`{}`), func(f *spec.Fallback) { f.Service.MaxConcurrent = 1 })))
		ctx, leave := context.WithCancel(t.Context())
		defer leave()
		go Get(ctx, client, "http://payments/held?backup=hang")
		Receive(t, arrived)
		Equal(t, LineGets(t, client, "GET /inherits", 200).Header.Get("Fusebox-Fallback"), "response")
		leave()
		Eventually(t, "the slot to return", func() bool {
			return LineGets(t, client, "GET /", 200).Header.Get("Fusebox-Fallback") == "service"
		})
	})
}

func TestFallbackServiceWithNoAddressIsPassedOver(t *testing.T) {
	s := StartSidecar(t, HTTPServer(t, AnswersAsQueried)).Apply(PolicyFallsBack(func(f *spec.Fallback) {
		f.Service = &spec.FallbackService{Name: "missing", MaxConcurrent: 1}
	}))
	Equal(t, LineGets(t, s.Client(), "GET /?status=500", 500).Marked(t, "", "").Body, "from the target")
}

func TestFallbackServiceTakesGRPC(t *testing.T) {
	toBackup := routeFallsBack(ToBackupAt(GRPCServer(t)))
	client := StartSidecar(t, RefusingAddress(t)).Apply(OpensAfter(1), RoutedAs("all", spec.Match{}, toBackup)).GRPCClient(t)
	code, trailer := client.Call(WaitLimit, codes.NotFound)
	Equal(t, code, codes.NotFound)
	Equal(t, strings.Join(trailer.Get("fusebox-fallback"), ","), "service")
	stream, err := client.FullDuplexCall(t.Context())
	Must(t, err)
	RoundTripOnStream(t, stream, codes.OK)
	FinishStream(t, stream)

	// The Service fails this call as the target did, but is sent it only if the route says that is safe.
	for idempotent, reason := range map[bool]string{true: "upstream-failure", false: ""} {
		s := StartSidecar(t, GRPCServer(t)).Apply(RoutedAs("all", spec.Match{}, toBackup, func(r *spec.Route) {
			r.Idempotent = &idempotent
		}))
		code, trailer := s.GRPCClient(t).Call(WaitLimit, codes.DataLoss)
		Equal(t, code, codes.DataLoss)
		Equal(t, strings.Join(trailer.Get("fusebox-reason"), ","), reason)
	}
}
