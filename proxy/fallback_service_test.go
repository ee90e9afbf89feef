package proxy

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

func toBackupAt(address string) fallbackOption {
	return func(f *spec.Fallback) {
		f.Service = &spec.FallbackService{Name: "backup", MaxConcurrent: 10, Addresses: []netip.AddrPort{netip.MustParseAddrPort(address)}}
	}
}

// backupService repeats the call that it was given, with the status of ?backup=500. It never answers ?backup=hang.
func backupService(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	ask := r.URL.Query().Get("backup")
	if ask == "hang" {
		<-r.Context().Done()
		return
	}
	if code, err := strconv.Atoi(ask); err == nil {
		w.WriteHeader(code)
	}
	_, _ = fmt.Fprintf(w, "backup: %s %s %s", r.Method, r.URL.Path, body)
}

func TestFallbackServiceGetsOnlyWhatIsSafeToRepeat(t *testing.T) {
	eachHTTP(t, func(t *testing.T, clientOf func(*sidecar) *http.Client) {
		yes, toBackup := true, routeFallsBack(toBackupAt(httpServer(t, backupService)))
		rules := []edit{
			routedUnder("search", toBackup, func(r *spec.Route) { r.Idempotent = &yes }),
			routedUnder("open", toBackup, func(r *spec.Route) { r.Override = &spec.Override{State: spec.ForceOpen} }),
			routedAs("rest", spec.Match{}, toBackup),
		}
		up := clientOf(startSidecar(t, httpServer(t, answersAsQueried)).apply(rules...))
		down := clientOf(startSidecar(t, refusingAddress(t)).apply(rules...))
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
			got := callLine(t, c.client, c.line+"?status=500", c.body).marked(t, "service", c.reason)
			equal(t, got.body == "backup: "+c.line+" "+c.body, true)
		}
		for line, body := range map[string]string{"POST /a": "an order", "PUT /a": tooLarge} {
			equal(t, callLine(t, up, line+"?status=500", body).marked(t, "", "").body, "from the target")
		}
		equal(t, lineGets(t, up, "GET /a", 200).body, "from the target")
	})
}

func TestFallbackServiceThatFailsTooLeavesTheTargetsTrouble(t *testing.T) {
	eachHTTP(t, func(t *testing.T, clientOf func(*sidecar) *http.Client) {
		for _, backup := range []string{httpServer(t, backupService), refusingAddress(t)} {
			s := startSidecar(t, httpServer(t, answersAsQueried)).apply(opensAfter(1), policyFallsBack(toBackupAt(backup)))
			client := clientOf(s)
			got := lineGets(t, client, "GET /?status=507&backup=500", 507).marked(t, "", "upstream-failure")
			equal(t, strings.Contains(got.body, "the target answered 507, and the fallback Service backup failed too"), true)
			equal(t, lineGets(t, client, "GET /?backup=500", 503).marked(t, "", "circuit-open").header.Get("Retry-After") != "", true)
			s.counted(outcomes{failures: 1, refused: 1})
		}
	})
}

func TestFallbackServiceAnswersWithAnyStatusThatIsNoFailure(t *testing.T) {
	eachHTTP(t, func(t *testing.T, clientOf func(*sidecar) *http.Client) {
		client := clientOf(startSidecar(t, httpServer(t, answersAsQueried)).apply(
			policyFallsBack(toBackupAt(httpServer(t, backupService)), toJSONBody(`{}`)),
			func(p *spec.Policy) { p.Failures.IgnoredHTTPStatuses = []spec.StatusRange{{From: 501, To: 501}} }))
		for _, code := range []int{404, 501} {
			lineGets(t, client, fmt.Sprint("GET /?status=500&backup=", code), code).marked(t, "service", "upstream-failure")
		}
	})
}

func TestFallbackServiceHasATimeoutOfItsOwn(t *testing.T) {
	eachHTTP(t, func(t *testing.T, clientOf func(*sidecar) *http.Client) {
		t.Parallel()
		client := clientOf(startSidecar(t, httpServer(t, answersAsQueried)).apply(timesOutAfter(2*time.Second),
			policyFallsBack(toBackupAt(httpServer(t, backupService)), toJSONBody(`{}`)),
			routedUnder("brief", func(r *spec.Route) { r.Timeout = spec.Duration(20 * time.Millisecond) })))
		lineGets(t, client, "GET /?status=hang", 200).marked(t, "service", "timeout")
		lineGets(t, client, "GET /brief?status=hang&backup=hang", 200).marked(t, "response", "timeout")
	})
}

func TestFallbackServiceIsHeldToMaxConcurrent(t *testing.T) {
	eachHTTP(t, func(t *testing.T, clientOf func(*sidecar) *http.Client) {
		arrived := make(chan struct{}, 1)
		backup := httpServer(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/held" {
				arrived <- struct{}{}
			}
			backupService(w, r)
		})
		client := clientOf(startSidecar(t, refusingAddress(t)).apply(routedUnder("inherits"),
			policyFallsBack(toBackupAt(backup), toJSONBody(`{}`), func(f *spec.Fallback) { f.Service.MaxConcurrent = 1 })))
		ctx, leave := context.WithCancel(t.Context())
		defer leave()
		go get(ctx, client, "http://payments/held?backup=hang")
		receive(t, arrived)
		equal(t, lineGets(t, client, "GET /inherits", 200).header.Get("Fusebox-Fallback"), "response")
		leave()
		eventually(t, "the slot to return", func() bool { return lineGets(t, client, "GET /", 200).header.Get("Fusebox-Fallback") == "service" })
	})
}

func TestFallbackServiceWithNoAddressIsPassedOver(t *testing.T) {
	s := startSidecar(t, httpServer(t, answersAsQueried)).apply(policyFallsBack(func(f *spec.Fallback) {
		f.Service = &spec.FallbackService{Name: "missing", MaxConcurrent: 1}
	}))
	equal(t, lineGets(t, s.client(), "GET /?status=500", 500).marked(t, "", "").body, "from the target")
}

func TestFallbackServiceTakesGRPC(t *testing.T) {
	toBackup := routeFallsBack(toBackupAt(grpcServer(t)))
	client := startSidecar(t, refusingAddress(t)).apply(opensAfter(1), routedAs("all", spec.Match{}, toBackup)).grpcClient(t)
	code, trailer := client.call(longEnough, codes.NotFound)
	equal(t, code, codes.NotFound)
	equal(t, strings.Join(trailer.Get("fusebox-fallback"), ","), "service")
	stream, err := client.FullDuplexCall(t.Context())
	must(t, err)
	exchange(t, stream, codes.OK)
	finish(t, stream)

	// The Service fails this call as the target did, but is sent it only if the route says that is safe.
	for idempotent, reason := range map[bool]string{true: "upstream-failure", false: ""} {
		s := startSidecar(t, grpcServer(t)).apply(routedAs("all", spec.Match{}, toBackup, func(r *spec.Route) { r.Idempotent = &idempotent }))
		code, trailer := s.grpcClient(t).call(longEnough, codes.DataLoss)
		equal(t, code, codes.DataLoss)
		equal(t, strings.Join(trailer.Get("fusebox-reason"), ","), reason)
	}
}
