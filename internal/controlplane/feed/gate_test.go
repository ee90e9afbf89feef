package feed

import (
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fusebox-operator/fusebox/internal/controlplane/reports"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// enter passes the gate, and is admitted at once.
func enter(t *testing.T, g *gate) bool {
	admitted, err := g.pass(t.Context())
	if err == nil {
		admitted()
	}
	return err == nil
}

func TestPeersWhoStallSlowTheGateAndDoNotShutIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, began := newGate(func(time.Time) {}), time.Now()
		for range 3 * maxAdmitting {
			if _, err := g.pass(t.Context()); err != nil {
				t.Fatal(err)
			}
		}
		if took := time.Since(began); took != 2*longestAdmission {
			t.Errorf("three batches passed in %s, want %s", took, 2*longestAdmission)
		}
	})
}

func TestGatePacesAWaveAndHoldsTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGate(func(time.Time) {})
		var passed, turnedAway atomic.Int32
		var wave sync.WaitGroup
		for range reviewBurst + MaxAtGate + 7 {
			wave.Go(func() {
				if enter(t, g) {
					passed.Add(1)
				} else {
					turnedAway.Add(1)
				}
			})
			synctest.Wait()
		}
		expect := func(when string, wantPassed, wantTurnedAway int32) {
			t.Helper()
			if synctest.Wait(); passed.Load() != wantPassed || turnedAway.Load() != wantTurnedAway {
				t.Errorf("%s %d have passed and %d were turned away, want %d and %d", when, passed.Load(), turnedAway.Load(), wantPassed, wantTurnedAway)
			}
		}
		expect("at first", reviewBurst, 7)
		time.Sleep(2*time.Second + time.Millisecond)
		expect("after two seconds", reviewBurst+2*reviewsPerSecond, 7)
		wave.Wait()
		if time.Sleep(time.Second); !enter(t, g) || len(g.waiting)+len(g.admitting) > 0 {
			t.Error("the gate stays shut after the wave")
		}
	})
}

func TestAbsenceIsExcusedWhileSidecarsQueueButNotForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, began := reports.NewStore(), time.Now()
		g := newGate(store.Expect)
		pod := reports.Pod{Namespace: "shop", Name: "checkout", UID: "1"}
		connection := store.Connect(pod)
		connection.Report(spec.Report{})
		loseAfter(t.Context(), connection, reconnectGrace)

		if enter(t, g); !store.ExpectedUntil().IsZero() {
			t.Error("one connection counted as a crowd")
		}
		var wave sync.WaitGroup
		for time.Since(began) < 2*longestCrowd && store.Connected(pod.UID) {
			for range 2 * reviewBurst {
				wave.Go(func() { enter(t, g) })
			}
			time.Sleep(2 * time.Second)
		}
		if lost := time.Since(began); lost < longestCrowd || lost > longestCrowd+10*time.Second {
			t.Errorf("the sidecar counted as silent after %s, want just over %s", lost, longestCrowd)
		}
		wave.Wait()
	})
}
