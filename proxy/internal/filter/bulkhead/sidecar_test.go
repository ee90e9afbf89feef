package bulkhead_test

import (
	"context"
	"testing"
	"time"

	. "github.com/fusebox-operator/fusebox/proxy/internal/sidecartest"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

func TestBulkheadOfTwoWithAQueueOfFiveTakesSevenOfEight(t *testing.T) {
	EachProtocol(t, func(t *testing.T, proto Protocol) {
		backend, s, run := StartHoldingBackend(t, proto, BulkheadOf(2, 5))
		results := run.Start(t.Context(), 8, "slow")
		Equal(t, Receive(t, results), "bulkhead-full")
		for left := int64(7); left > 0; left-- {
			backend.Holds(t, min(2, left))
			Send(t, backend.Release, struct{}{})
			Equal(t, Receive(t, results), CallOK)
		}
		Equal(t, s.Route(spec.DefaultRoute).Failures, 0)
	})
}

func TestBulkheadOfThePolicyIsSharedByItsRoutes(t *testing.T) {
	EachProtocol(t, func(t *testing.T, proto Protocol) {
		backend, _, run := StartHoldingBackend(t, proto, BulkheadOf(1, 0), func(p *spec.Policy) {
			p.Routes = []spec.Route{RouteForCalls("slow"), RouteForCalls("inherits"), RouteForCalls("apart")}
			p.Routes[2].Bulkhead = new(*p.Bulkhead)
		})
		run.Start(t.Context(), 1, "slow")
		backend.Holds(t, 1)
		Equal(t, run(t.Context(), "inherits", nil), "bulkhead-full")
		Equal(t, run(t.Context(), "unrouted", nil), "bulkhead-full")
		Equal(t, run(t.Context(), "apart", nil), CallOK)
	})
}

func TestBulkheadThatAnEditRemovesRefusesNothingAndIsForgotten(t *testing.T) {
	EachProtocol(t, func(t *testing.T, proto Protocol) {
		backend, s, run := StartHoldingBackend(t, proto, BulkheadOf(1, 0))
		held := run.Start(t.Context(), 1, "slow")
		backend.Holds(t, 1)
		Equal(t, run(t.Context(), "quick", nil), "bulkhead-full")
		s.Apply()
		Equal(t, run(t.Context(), "quick", nil), CallOK)
		s.Apply(BulkheadOf(1, 0))
		Equal(t, run(t.Context(), "quick", nil), CallOK)
		close(backend.Release)
		Equal(t, Receive(t, held), CallOK)
	})
}

func TestBulkheadQueueEndsWithTheTimeoutOrTheCaller(t *testing.T) {
	EachProtocol(t, func(t *testing.T, proto Protocol) {
		backend, s, run := StartHoldingBackend(t, proto, BulkheadOf(1, 1), func(p *spec.Policy) {
			p.Routes = []spec.Route{RouteForCalls("hurried"), RouteForCalls("leaves")}
			p.Routes[0].Timeout = spec.Duration(20 * time.Millisecond)
		})
		run.Start(t.Context(), 1, "slow")
		backend.Holds(t, 1)
		Equal(t, run(t.Context(), "hurried", nil), "bulkhead-full")
		Equal(t, s.Route("hurried").Failures, 0)

		ctx, leave := context.WithCancel(t.Context())
		Equal(t, Receive(t, run.Start(ctx, 2, "leaves")), "bulkhead-full")
		leave()
		Eventually(t, "the caller to leave", func() bool { return s.Route("leaves").Ignored == 1 })
		results := run.Start(t.Context(), 2, "stays")
		Equal(t, Receive(t, results), "bulkhead-full")
		close(backend.Release)
		Equal(t, Receive(t, results), CallOK)
	})
}

func TestBulkheadRefusesTheProbeAndALaterCallClosesTheCircuit(t *testing.T) {
	EachProtocol(t, func(t *testing.T, proto Protocol) {
		backend, s, run := StartHoldingBackend(t, proto, BulkheadOf(1, 0), OpensAfter(2), func(p *spec.Policy) {
			p.Failures.BulkheadRejections = true
		})
		straggler := run.Start(t.Context(), 1, "slow")
		backend.Holds(t, 1)
		for _, want := range []string{"bulkhead-full", "bulkhead-full", "circuit-open"} {
			Equal(t, run(t.Context(), "quick", nil), want)
		}
		s.HalfOpen()
		Equal(t, run(t.Context(), "quick", nil), "bulkhead-full")
		close(backend.Release)
		Equal(t, Receive(t, straggler), CallOK)
		s.CircuitIs(spec.HalfOpen)
		Equal(t, run(t.Context(), "quick", nil), CallOK)
		s.CircuitIs(spec.Closed)
	})
}

func TestBulkheadPermitOfAConnectionLastsAsLongAsIt(t *testing.T) {
	server := Listen(t)
	s := StartSidecar(t, server.Address()).Apply(PerConnection, BulkheadOf(1, 0))
	client, accepted := s.Dial(), server.AcceptPeer()
	client.Passes("hello", accepted)
	s.IsReset("hello")
	client.Reset()
	s.WaitForNoConnections()
	s.Dial().Passes("again", server.AcceptPeer())
}

// Under ejection nothing is dialled ahead, so a connection that says nothing is judged as a call of its own.
func TestBulkheadGivesNoPermitToASpareConnection(t *testing.T) {
	pod := HTTPServer(t, EchoesStatus)
	s := StartSidecar(t, pod, WithShortDetection).ApplyWithEndpoints([]string{pod}, BulkheadOf(1, 0), EjectsFor(time.Hour))
	spare := s.Dial()
	s.Counted(Outcomes{Successes: 1})
	spare.Send("GET / HTTP/1.1\r\nHost: payments\r\n\r\n")
	spare.Expect("HTTP/1.1 200")
}

// The backend sheds by status, so that nothing here depends on how long a call takes.
func TestBulkheadLimitFallsWhileTheBackendShedsAndThenReturns(t *testing.T) {
	EachProtocol(t, func(t *testing.T, proto Protocol) {
		backend, _, run := StartHoldingBackend(t, proto, BulkheadOf(4, 0), OpensAfter(1000000), func(p *spec.Policy) {
			p.Bulkhead.Adaptive = &spec.Adaptive{MinConcurrent: 2}
		})
		held := run.Start(t.Context(), 2, "slow")
		backend.Holds(t, 2)
		Equal(t, run(t.Context(), "bad", nil), CallFailed)
		Eventually(t, "the limit to fall", func() bool { return run(t.Context(), "bad", nil) == "bulkhead-full" })
		Send(t, backend.Release, struct{}{})
		Equal(t, Receive(t, held), CallOK)

		Eventually(t, "the limit to rise", func() bool {
			for range 20 {
				run(t.Context(), "quick", nil)
			}
			second := run.Start(t.Context(), 1, "slow")
			backend.Holds(t, 2)
			third := run(t.Context(), "quick", nil)
			Send(t, backend.Release, struct{}{})
			select {
			case <-second:
			case <-held:
				held = second
			}
			return third == CallOK
		})
	})
}

func TestBulkheadPermitOfAConnectionThatFailsIsReturned(t *testing.T) {
	s := StartSidecar(t, RefusingAddress(t)).Apply(PerConnection, BulkheadOf(1, 0))
	for range 3 {
		s.IsReset("hello")
	}
	s.Counted(Outcomes{Failures: 3})
}
