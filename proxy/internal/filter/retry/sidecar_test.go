package retry_test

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
	. "github.com/fusebox-operator/fusebox/proxy/internal/sidecartest"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

func TestRetryEndsWithTheLastResponseAndOneOutcome(t *testing.T) {
	EachProtocol(t, func(t *testing.T, proto Protocol) {
		from := make(chan string, 10)
		s := StartSidecar(t, proto.Serve(t, func(e Call) bool { from <- e.From; return false })).Apply(RetriesSafeCalls)
		Equal(t, proto.Connect(t, s)(t.Context(), "safe", []byte("x")), CallFailed)
		Equal(t, len(from), 3)
		Equal(t, len(map[string]bool{Receive(t, from): true, Receive(t, from): true, Receive(t, from): true}), 3)
		Equal(t, s.Route("safe").Failures, 1)
	})
}

func TestRetryNeverSendsAPOSTTwice(t *testing.T) {
	EachProtocol(t, func(t *testing.T, proto Protocol) {
		var arrived atomic.Int64
		s := StartSidecar(t, proto.Serve(t, func(Call) bool { arrived.Add(1); return false })).Apply(RetriesSafeCalls)
		Equal(t, proto.Connect(t, s)(t.Context(), "charge", []byte("x")), CallFailed)
		Equal(t, arrived.Load(), 1)
	})
}

func TestRetryRepeatsAGETThatWasCutButNoPOST(t *testing.T) {
	EachHTTP(t, func(t *testing.T, client func(*Sidecar) *http.Client) {
		var arrived atomic.Int64
		s := StartSidecar(t, HTTPServer(t, func(http.ResponseWriter, *http.Request) {
			if arrived.Add(1) <= 2 {
				panic(http.ErrAbortHandler)
			}
		})).Apply(RetriesSafeCalls)
		Equal(t, HTTPCalls(client(s))(t.Context(), "charge", []byte("x")) != CallOK, true)
		Equal(t, arrived.Load(), 1)
		Gets(t, client(s), "http://payments/", 200)
		Equal(t, arrived.Load(), 3)
	})
}

func TestRetryReplays64KiBWholeAndNoMore(t *testing.T) {
	EachProtocol(t, func(t *testing.T, proto Protocol) {
		for size, want := range map[int]string{protocol.MaxRetained: CallOK, protocol.MaxRetained + 1: CallFailed} {
			body := make([]byte, size-proto.Framing)
			_, _ = rand.NewChaCha8([32]byte{}).Read(body)
			var arrived atomic.Int64
			s := StartSidecar(t, proto.Serve(t, func(e Call) bool {
				return arrived.Add(1) > 1 && bytes.Equal(e.Body, body)
			})).Apply(RetriesSafeCalls)
			Equal(t, proto.Connect(t, s)(t.Context(), "safe", body), want)
			Equal(t, arrived.Load(), map[string]int64{CallOK: 2, CallFailed: 1}[want])
		}
	})
}

func TestRetryBudgetHolds(t *testing.T) {
	EachProtocol(t, func(t *testing.T, proto Protocol) {
		const calls = 200
		var arrived atomic.Int64
		s := StartSidecar(t, proto.Serve(t, func(Call) bool { arrived.Add(1); return false })).Apply(RetriesSafeCalls, OpensAfter(1000))
		run, began := proto.Connect(t, s), time.Now()
		for range calls {
			Equal(t, run(t.Context(), "safe", nil), CallFailed)
		}
		floor := 3 * (int64(time.Since(began)/time.Second) + 2)
		if retries := arrived.Load() - calls; retries < calls/5-1 || retries > calls/5+floor {
			t.Fatalf("%d retries for %d calls", retries, calls)
		}
	})
}

func TestRetryGivesUpAHungAttemptButNeverRepeatsAProbe(t *testing.T) {
	EachProtocol(t, func(t *testing.T, proto Protocol) {
		var arrived atomic.Int64
		var hangs atomic.Bool
		hangs.Store(true)
		s := StartSidecar(t, proto.Serve(t, func(e Call) bool {
			if arrived.Add(1); hangs.Swap(false) {
				<-e.Done()
			}
			return len(e.Body) == 0
		}))
		run := proto.Connect(t, s.Apply(RetriesSafeCalls, OpensAfter(2), func(p *spec.Policy) {
			p.Retry.MaxAttempts, p.Retry.PerTryTimeout = 2, spec.Duration(time.Second)
		}))
		Equal(t, run(t.Context(), "safe", nil), CallOK)
		Equal(t, run(t.Context(), "safe", []byte("fail")), CallFailed)
		s.HalfOpen()
		before := arrived.Load()
		Equal(t, run(t.Context(), "safe", []byte("fail")), CallFailed)
		Equal(t, arrived.Load(), before+1)
	})
}

func TestRetryLeavesChunkFramingOutOfThe64KiB(t *testing.T) {
	var arrived atomic.Int64
	s := StartSidecar(t, HTTPServer(t, func(w http.ResponseWriter, r *http.Request) {
		if n, _ := io.Copy(io.Discard, r.Body); arrived.Add(1) == 1 || n != protocol.MaxRetained {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})).Apply(RetriesSafeCalls)
	chunks := strings.Repeat("400\r\n"+strings.Repeat("x", 0x400)+"\r\n", protocol.MaxRetained/0x400)
	s.Dial().Asks("PUT / HTTP/1.1\r\nHost: payments\r\nTransfer-Encoding: chunked\r\n\r\n"+chunks+"0\r\n\r\n", 200)
	Equal(t, arrived.Load(), 2)
}
