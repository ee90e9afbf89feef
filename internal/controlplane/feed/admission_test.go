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

// admitOne waits in the queue, and then finishes its handshake at once.
func admitOne(t *testing.T, q *admissionQueue) bool {
	admitted, err := q.wait(t.Context())
	if err == nil {
		admitted()
	}
	return err == nil
}

func TestPeersThatStallSlowTheQueueButDoNotBlockIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, began := newAdmissionQueue(func(time.Time) {}), time.Now()
		for range 3 * maxAdmitting {
			if _, err := q.wait(t.Context()); err != nil {
				t.Fatal(err)
			}
		}
		if took := time.Since(began); took != 2*maxAdmissionTime {
			t.Errorf("three batches passed in %s, want %s", took, 2*maxAdmissionTime)
		}
	})
}

func TestTheQueuePacesAWaveAndHoldsTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newAdmissionQueue(func(time.Time) {})
		var passed, turnedAway atomic.Int32
		var wave sync.WaitGroup
		for range reviewBurst + maxQueued + 7 {
			wave.Go(func() {
				if admitOne(t, q) {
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
				t.Errorf("%s %d have passed and %d were turned away, want %d and %d",
					when, passed.Load(), turnedAway.Load(), wantPassed, wantTurnedAway)
			}
		}
		expect("at first", reviewBurst, 7)
		time.Sleep(2*time.Second + time.Millisecond)
		expect("after two seconds", reviewBurst+2*reviewsPerSecond, 7)
		wave.Wait()
		if time.Sleep(time.Second); !admitOne(t, q) || len(q.waiting)+len(q.admitting) > 0 {
			t.Error("the queue stays blocked after the wave")
		}
	})
}

func TestAbsenceIsExcusedWhileSidecarsQueueButNotForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, began := reports.NewStore(), time.Now()
		q := newAdmissionQueue(store.ExtendGrace)
		pod := reports.Pod{Namespace: "shop", Name: "checkout", UID: "1"}
		connection := store.Connect(pod)
		connection.Report(spec.Report{})
		disconnectAfter(t.Context(), connection, reconnectGrace)

		if admitOne(t, q); !store.GraceUntil().IsZero() {
			t.Error("one connection counted as a surge")
		}
		var wave sync.WaitGroup
		for time.Since(began) < 2*maxSurge && store.Connected(pod.UID) {
			for range 2 * reviewBurst {
				wave.Go(func() { admitOne(t, q) })
			}
			time.Sleep(2 * time.Second)
		}
		if lost := time.Since(began); lost < maxSurge || lost > maxSurge+10*time.Second {
			t.Errorf("the sidecar counted as disconnected after %s, want just over %s", lost, maxSurge)
		}
		wave.Wait()
	})
}
