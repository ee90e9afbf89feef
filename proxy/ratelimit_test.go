package proxy

import (
	"context"
	"net/http"
	"runtime/debug"
	"slices"
	"strconv"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

const rateLimited = "rate-limited"

func limitedTo(count int, per time.Duration, edits ...func(*spec.RateLimit)) edit {
	return func(p *spec.Policy) {
		l := spec.RateLimit{Name: "limit-" + strconv.Itoa(len(p.RateLimits)), Count: count, Burst: count, Per: spec.Duration(per)}
		for _, edit := range edits {
			edit(&l)
		}
		p.RateLimits = append(p.RateLimits, l)
	}
}

func limitedAtOnceTo(count int) edit {
	return limitedTo(count, 0, func(l *spec.RateLimit) { l.Concurrent, l.Burst = true, 0 })
}

func queueingFor(maxWait time.Duration) func(*spec.RateLimit) {
	return func(l *spec.RateLimit) { l.MaxWait, l.Burst = spec.Duration(maxWait), 1 }
}

func keyedBy(header string) func(*spec.RateLimit) {
	return func(l *spec.RateLimit) { l.Key = &spec.Key{From: spec.FromHeader, Name: header} }
}

// passed runs errands at once, and returns how many are done. The rest must be rate-limited.
func (run errandRunner) passed(t *testing.T, n int, name string) (done int) {
	t.Helper()
	results := run.start(t.Context(), n, name)
	for range n {
		if result := receive(t, results); result == errandDone {
			done++
		} else {
			equal(t, result, rateLimited)
		}
	}
	return done
}

func TestRateLimitOfTwentyASecondHoldsHoweverHardItIsPushed(t *testing.T) {
	eachErrandWire(t, func(t *testing.T, wire errandWire) {
		began := time.Now()
		_, s, run := startErrandDesk(t, wire, limitedTo(20, time.Second), opensAfter(1))
		done := 0
		eventually(t, "the burst and half a second's calls", func() bool {
			done += run.passed(t, 8, "quick")
			return done >= 30
		})
		if allowed := 20 + 20*time.Since(began).Seconds(); float64(done) > allowed {
			t.Errorf("%d calls passed, where %.1f may", done, allowed)
		}
		s.is(spec.Closed)
	})
}

func TestRateLimitSaysWhenToReturn(t *testing.T) {
	inRange := func(t *testing.T, text string, most int) {
		t.Helper()
		if n, _ := strconv.Atoi(text); n > most || n < most/2 {
			t.Errorf("told to wait %q, want about %d", text, most)
		}
	}
	eachHTTP(t, func(t *testing.T, client func(*sidecar) *http.Client) {
		s := startSidecar(t, httpServer(t, echoesStatus)).apply(limitedTo(2, time.Hour))
		refusal := gets(t, client(s), "http://payments/", 200, 200, 429, 429)
		equal(t, refusal.header.Get("Fusebox-Reason"), rateLimited)
		equal(t, refusal.header.Get("Fusebox-Policy"), "shop/payments")
		inRange(t, refusal.header.Get("Retry-After"), 1800)
		s.counted(outcomes{successes: 2, refused: 2})
	})
	t.Run("gRPC", func(t *testing.T) {
		client := startSidecar(t, grpcServer(t)).apply(limitedTo(1, time.Hour)).grpcClient(t)
		client.passes(codes.OK)
		code, trailer := client.call(longEnough, codes.OK)
		equal(t, code, codes.ResourceExhausted)
		inRange(t, trailer.Get("grpc-retry-pushback-ms")[0], 3_600_000)
	})
}

func TestRateLimitStartsCold(t *testing.T) {
	eachErrandWire(t, func(t *testing.T, wire errandWire) {
		_, _, run := startErrandDesk(t, wire, limitedTo(100, spec.MaxDuration, func(l *spec.RateLimit) {
			l.WarmUp = &spec.WarmUp{Period: spec.Duration(spec.MaxDuration), ColdFactor: 3}
		}))
		equal(t, run.passed(t, 50, "quick"), 33)
	})
}

// The calls arrive under a limit 3,600 times slower, so that they are simultaneous on any machine.
func TestRateLimitQueueTakesSixOfTenAndALeaverGivesUpItsPlace(t *testing.T) {
	eachErrandWire(t, func(t *testing.T, wire errandWire) {
		_, s, run := startErrandDesk(t, wire, limitedTo(5, time.Hour, queueingFor(3600*1050*time.Millisecond)))
		ctx, leave := context.WithCancel(t.Context())
		takes := func(results <-chan string, done, refused int) {
			t.Helper()
			got := map[string]int{}
			for range done + refused {
				got[receive(t, results)]++
			}
			equal(t, [2]int{got[errandDone], got[rateLimited]}, [2]int{done, refused})
		}
		takes(run.start(ctx, 10, "leaves"), 1, 4)
		leave()
		s.counted(outcomes{successes: 1, refused: 4, ignored: 5})

		results := run.start(t.Context(), 6, "stays")
		takes(results, 0, 1)
		began := time.Now()
		s.apply(limitedTo(20, time.Second, queueingFor(time.Second)))
		for gaps := range 5 {
			if takes(results, 1, 0); time.Since(began) < time.Duration(gaps)*50*time.Millisecond {
				t.Errorf("call %d went after %v", gaps+1, time.Since(began))
			}
		}
	})
}

func TestRateLimitQueueRefusesWhatWouldTimeOut(t *testing.T) {
	eachErrandWire(t, func(t *testing.T, wire errandWire) {
		_, s, run := startErrandDesk(t, wire, limitedTo(1, time.Hour, queueingFor(spec.MaxDuration)), func(p *spec.Policy) {
			p.Timeout = spec.Duration(time.Minute)
		})
		equal(t, run.passed(t, 3, "quick"), 1)
		s.counted(outcomes{successes: 1, refused: 2})
	})
}

func TestRateLimitsAreDebitedAllOrNone(t *testing.T) {
	eachErrandWire(t, func(t *testing.T, wire errandWire) {
		_, _, run := startErrandDesk(t, wire, limitedTo(8, time.Hour), limitedTo(2, time.Hour, keyedBy("Errand"), func(l *spec.RateLimit) {
			l.Exceptions = []spec.Exception{{Key: spec.HashKey([]byte("vip")), Count: 5}}
		}))
		equal(t, run.passed(t, 20, "hot"), 2)
		equal(t, run.passed(t, 20, "vip"), 5)
		equal(t, run.passed(t, 20, "late"), 1)
	})
}

func TestRateLimitYieldsWhileAnotherRouteIsBusy(t *testing.T) {
	eachErrandWire(t, func(t *testing.T, wire errandWire) {
		desk, _, run := startErrandDesk(t, wire, limitedAtOnceTo(1), func(p *spec.Policy) {
			p.Routes, p.RateLimits[0].WhileBusy = []spec.Route{errandRoute("slow")}, "slow"
		})
		equal(t, run.passed(t, 5, "read"), 5)
		write := run.start(t.Context(), 1, "slow")
		desk.holds(t, 1)
		equal(t, run.passed(t, 5, "read"), 0)
		close(desk.letGo)
		equal(t, receive(t, write), errandDone)
		equal(t, run.passed(t, 5, "read"), 5)
	})
}

func TestRateLimitRefusesTheProbeAndALaterCallClosesTheCircuit(t *testing.T) {
	eachErrandWire(t, func(t *testing.T, wire errandWire) {
		_, s, run := startErrandDesk(t, wire, limitedTo(1, time.Hour, keyedBy("Errand")), opensAfter(1))
		equal(t, run(t.Context(), "bad", nil), errandFailed)
		// Had this spent its token, it could not be the probe later.
		equal(t, run(t.Context(), "good", nil), "circuit-open")
		s.halfOpen()
		for range 3 {
			equal(t, run(t.Context(), "bad", nil), rateLimited)
		}
		equal(t, run(t.Context(), "good", nil), errandDone)
		s.is(spec.Closed)
	})
}

func TestRateLimitUnderAFallbackObserveAndBypass(t *testing.T) {
	s := startSidecar(t, httpServer(t, echoesStatus))
	client, queue := s.client(), limitedTo(1, time.Hour, queueingFor(time.Hour))
	s.apply(queue, func(p *spec.Policy) { p.Observe = true })
	gets(t, client, "http://payments/", 200, 200, 200)
	s.counted(outcomes{successes: 2, refused: 1})
	s.apply(queue, func(p *spec.Policy) { p.Override = &spec.Override{State: spec.Bypass} })
	gets(t, client, "http://payments/", 200)
	s.apply(queue, func(p *spec.Policy) {
		p.Fallback = &spec.Fallback{When: []spec.FallbackTrigger{spec.Refused}, Response: &spec.FallbackResponse{Status: 203, ContentType: "text/plain"}}
	})
	equal(t, gets(t, client, "http://payments/", 203).header.Get("Fusebox-Reason"), rateLimited)
}

func TestRateLimitsActOnConnections(t *testing.T) {
	server := listen(t)
	s := startSidecar(t, server.address()).apply(perConnection, limitedAtOnceTo(1), limitedTo(2, time.Hour))
	for range 2 {
		client := s.dial()
		client.passes("hello", server.accept())
		s.isReset("hello")
		client.reset()
		s.quiesces()
	}
	s.isReset("hello")
}

func TestARateLimitedRequestAllocatesNothing(t *testing.T) {
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector empties pools at random")
	}
	for name, limit := range map[string]edit{
		"passed":  limitedTo(spec.MaxCalls, time.Second),
		"keyed":   limitedTo(spec.MaxCalls, time.Second, keyedBy("Host")),
		"queued":  limitedTo(2000, time.Second, queueingFor(time.Second)),
		"refused": limitedTo(1, time.Hour),
	} {
		t.Run(name, func(t *testing.T) {
			equal(t, testing.AllocsPerRun(200, roundTripper(t, plainGET, plainOK, func(s *sidecar) { s.apply(limit) })), 0)
		})
	}
}

func BenchmarkRequestUnderLimits(b *testing.B) {
	for name, limit := range map[string]edit{
		"one":   limitedTo(spec.MaxCalls, time.Second),
		"keyed": limitedTo(spec.MaxCalls, time.Second, keyedBy("Host")),
	} {
		b.Run(name, func(b *testing.B) {
			call := roundTripper(b, plainGET, plainOK, func(s *sidecar) { s.apply(headlineRules, limit) })
			call()
			for b.ReportAllocs(); b.Loop(); {
				call()
			}
		})
	}
}
