package ejection_test

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/fusebox-operator/fusebox/proxy/internal/sidecartest"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

func alwaysSucceeds(Call) bool { return true }

// In these tests the address dialled refuses connections, so a call that succeeds went to an endpoint.

func TestEjectionTakesOutOneOfThreeUntilItHeals(t *testing.T) {
	EachProtocol(t, func(t *testing.T, proto Protocol) {
		var healed atomic.Bool
		var arrived atomic.Int64
		pods := []string{
			proto.Serve(t, func(Call) bool { arrived.Add(1); return healed.Load() }),
			proto.Serve(t, alwaysSucceeds), proto.Serve(t, alwaysSucceeds),
		}
		s := StartSidecar(t, RefusingAddress(t)).ApplyWithEndpoints(pods, EjectsFor(time.Hour))
		run, results := proto.Connect(t, s), map[string]int{}
		for range 200 {
			results[run(t.Context(), "charge", nil)]++
		}
		Equal(t, [2]int{results[CallOK], results[CallFailed]}, [2]int{195, 5})
		Equal(t, s.EjectedEndpoints()[0].Endpoint.String(), pods[0])
		s.CircuitIs(spec.Closed)

		healed.Store(true)
		s.ApplyWithEndpoints(pods, EjectsFor(10*time.Millisecond))
		Eventually(t, "the pod's share of calls", func() bool {
			Equal(t, run(t.Context(), "charge", nil), CallOK)
			return arrived.Load() > 15
		})
		Equal(t, len(s.EjectedEndpoints()), 0)
	})
}

func TestEjectionWithRetryHidesADeadPodEvenFromPOSTs(t *testing.T) {
	EachProtocol(t, func(t *testing.T, proto Protocol) {
		var arrived atomic.Int64
		pods := []string{RefusingAddress(t), proto.Serve(t, func(e Call) bool { arrived.Add(1); return string(e.Body) == "pay" })}
		s := StartSidecar(t, RefusingAddress(t)).ApplyWithEndpoints(pods, EjectsFor(time.Hour), RetriesSafeCalls, func(p *spec.Policy) {
			p.Retry.MaxAttempts, p.Retry.BudgetPercent = 2, 100
		})
		for run, i := proto.Connect(t, s), 0; i < 100; i++ {
			Equal(t, run(t.Context(), "charge", []byte("pay")), CallOK)
		}
		Equal(t, arrived.Load(), 100)
		Equal(t, s.EjectedEndpoints()[0].Endpoint.String(), pods[0])
	})
}

func TestEjectionCountsCallsThatStillHang(t *testing.T) {
	EachProtocol(t, func(t *testing.T, proto Protocol) {
		backend := new(HoldingBackend)
		pods := []string{proto.Serve(t, backend.Handle), proto.Serve(t, backend.Handle)}
		s := StartSidecar(t, RefusingAddress(t)).ApplyWithEndpoints(pods, EjectsFor(time.Hour), OpensAfter(1000), func(p *spec.Policy) {
			p.Breaker.SlowCalls.LongerThan = spec.Duration(20 * time.Millisecond)
		})
		proto.Connect(t, s).Start(t.Context(), 12, "slow")
		backend.Holds(t, 12)
		Eventually(t, "an ejection", func() bool { return len(s.EjectedEndpoints()) == 1 })
	})
}

func TestEjectionReusesUpstreamConnections(t *testing.T) {
	EachProtocol(t, func(t *testing.T, proto Protocol) {
		var mu sync.Mutex
		var pods []string
		type connection struct {
			pod  int
			from string
		}
		connections := map[connection]bool{}
		for pod := range 3 {
			pods = append(pods, proto.Serve(t, func(e Call) bool {
				mu.Lock()
				defer mu.Unlock()
				connections[connection{pod, e.From}] = true
				return true
			}))
		}
		run := proto.Connect(t, StartSidecar(t, RefusingAddress(t)).ApplyWithEndpoints(pods, EjectsFor(time.Hour)))
		for range 100 {
			Equal(t, run(t.Context(), "charge", []byte("pay")), CallOK)
		}
		mu.Lock()
		defer mu.Unlock()
		Equal(t, len(connections), 3)
	})
}

func TestEjectionWithNoEndpointsCallsTheAddressDialled(t *testing.T) {
	EachProtocol(t, func(t *testing.T, proto Protocol) {
		s := StartSidecar(t, proto.Serve(t, alwaysSucceeds)).Apply(EjectsFor(time.Hour))
		Equal(t, proto.Connect(t, s)(t.Context(), "charge", nil), CallOK)
	})
}

func TestEjectionAndRetryCarryConnectionsPastADeadPod(t *testing.T) {
	pods := []string{RefusingAddress(t), Listen(t).Serve(func(conn *net.TCPConn) {
		_, _ = io.WriteString(conn, "220 ready\r\n")
		_, _ = io.Copy(io.Discard, conn)
	})}
	s := StartSidecar(t, RefusingAddress(t)).ApplyWithEndpoints(pods, PerConnection, EjectsFor(time.Hour), RetriesSafeCalls, func(p *spec.Policy) {
		p.Routes, p.Retry.BudgetPercent, p.Retry.PerTryTimeout = nil, 100, spec.Duration(time.Minute)
	})
	// Open connections are load, so each after the first tries the dead pod first.
	for range 8 {
		s.Dial().Expect("220 ready\r\n")
	}
	s.Counted(Outcomes{Successes: 8})
	Equal(t, s.EjectedEndpoints()[0].Endpoint.String(), pods[0])
}
