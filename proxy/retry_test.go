package proxy

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// retriesSafeErrands allows three attempts, and declares the errands named "safe" idempotent.
func retriesSafeErrands(p *spec.Policy) {
	p.Retry = &spec.Retry{MaxAttempts: 3, Backoff: spec.Duration(time.Millisecond), BudgetPercent: 20,
		HTTPStatuses: []spec.StatusRange{{From: 502, To: 504}}, GRPCCodes: []spec.GRPCCode{spec.GRPCUnavailable}}
	p.Routes = []spec.Route{errandRoute("safe")}
	p.Routes[0].Idempotent = new(true)
}

func TestRetryEndsWithTheLastResponseAndOneOutcome(t *testing.T) {
	eachErrandWire(t, func(t *testing.T, wire errandWire) {
		from := make(chan string, 10)
		s := startSidecar(t, wire.serve(t, func(e errand) bool { from <- e.from; return false })).apply(retriesSafeErrands)
		equal(t, wire.connect(t, s)(t.Context(), "safe", []byte("x")), errandFailed)
		equal(t, len(from), 3)
		equal(t, len(map[string]bool{<-from: true, <-from: true, <-from: true}), 3)
		equal(t, s.route("safe").Failures, 1)
	})
}

func TestRetryNeverSendsAPOSTTwice(t *testing.T) {
	eachErrandWire(t, func(t *testing.T, wire errandWire) {
		var arrived atomic.Int64
		s := startSidecar(t, wire.serve(t, func(errand) bool { arrived.Add(1); return false })).apply(retriesSafeErrands)
		equal(t, wire.connect(t, s)(t.Context(), "charge", []byte("x")), errandFailed)
		equal(t, arrived.Load(), 1)
	})
}

func TestRetryRepeatsAGETThatWasCutButNoPOST(t *testing.T) {
	eachHTTP(t, func(t *testing.T, client func(*sidecar) *http.Client) {
		var arrived atomic.Int64
		s := startSidecar(t, httpServer(t, func(http.ResponseWriter, *http.Request) {
			if arrived.Add(1) <= 2 {
				panic(http.ErrAbortHandler)
			}
		})).apply(retriesSafeErrands)
		equal(t, httpErrands(client(s))(t.Context(), "charge", []byte("x")) != errandDone, true)
		equal(t, arrived.Load(), 1)
		gets(t, client(s), "http://payments/", 200)
		equal(t, arrived.Load(), 3)
	})
}

func TestRetryReplays64KiBWholeAndNoMore(t *testing.T) {
	eachErrandWire(t, func(t *testing.T, wire errandWire) {
		for size, want := range map[int]string{protocol.MaxRetained: errandDone, protocol.MaxRetained + 1: errandFailed} {
			body := make([]byte, size-wire.framing)
			_, _ = rand.NewChaCha8([32]byte{}).Read(body)
			var arrived atomic.Int64
			s := startSidecar(t, wire.serve(t, func(e errand) bool {
				return arrived.Add(1) > 1 && bytes.Equal(e.body, body)
			})).apply(retriesSafeErrands)
			equal(t, wire.connect(t, s)(t.Context(), "safe", body), want)
			equal(t, arrived.Load(), map[string]int64{errandDone: 2, errandFailed: 1}[want])
		}
	})
}

func TestRetryBudgetHolds(t *testing.T) {
	eachErrandWire(t, func(t *testing.T, wire errandWire) {
		const calls = 200
		var arrived atomic.Int64
		s := startSidecar(t, wire.serve(t, func(errand) bool { arrived.Add(1); return false })).apply(retriesSafeErrands, opensAfter(1000))
		run, began := wire.connect(t, s), time.Now()
		for range calls {
			equal(t, run(t.Context(), "safe", nil), errandFailed)
		}
		floor := 3 * (int64(time.Since(began)/time.Second) + 2)
		if retries := arrived.Load() - calls; retries < calls/5-1 || retries > calls/5+floor {
			t.Fatalf("%d retries for %d calls", retries, calls)
		}
	})
}

func TestRetryGivesUpAHungAttemptButNeverRepeatsAProbe(t *testing.T) {
	eachErrandWire(t, func(t *testing.T, wire errandWire) {
		var arrived atomic.Int64
		var hangs atomic.Bool
		hangs.Store(true)
		s := startSidecar(t, wire.serve(t, func(e errand) bool {
			if arrived.Add(1); hangs.Swap(false) {
				<-e.Done()
			}
			return len(e.body) == 0
		}))
		run := wire.connect(t, s.apply(retriesSafeErrands, opensAfter(2), func(p *spec.Policy) {
			p.Retry.MaxAttempts, p.Retry.PerTryTimeout = 2, spec.Duration(time.Second)
		}))
		equal(t, run(t.Context(), "safe", nil), errandDone)
		equal(t, run(t.Context(), "safe", []byte("fail")), errandFailed)
		s.halfOpen()
		before := arrived.Load()
		equal(t, run(t.Context(), "safe", []byte("fail")), errandFailed)
		equal(t, arrived.Load(), before+1)
	})
}

func TestRetryLeavesChunkFramingOutOfThe64KiB(t *testing.T) {
	var arrived atomic.Int64
	s := startSidecar(t, httpServer(t, func(w http.ResponseWriter, r *http.Request) {
		if n, _ := io.Copy(io.Discard, r.Body); arrived.Add(1) == 1 || n != protocol.MaxRetained {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})).apply(retriesSafeErrands)
	chunks := strings.Repeat("400\r\n"+strings.Repeat("x", 0x400)+"\r\n", protocol.MaxRetained/0x400)
	s.dial().asks("PUT / HTTP/1.1\r\nHost: payments\r\nTransfer-Encoding: chunked\r\n\r\n"+chunks+"0\r\n\r\n", 200)
	equal(t, arrived.Load(), 2)
}
