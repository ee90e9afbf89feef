package globallimit

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/fusebox-operator/fusebox/internal/controlplane/reports"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

func TestOnlyANewLeaderKeepsSharesForThoseWhoQueue(t *testing.T) {
	for ledFor, want := range map[time.Duration]float64{10 * time.Second: spec.FirstShare, time.Hour: 1} {
		synctest.Test(t, func(t *testing.T) {
			store := reports.NewStore()
			store.StartServing(time.Now())
			r := &fixture{coordinator: New(store.FailoverGraceUntil), policy: sharedPolicy()}
			go r.coordinator.Run(t.Context())
			r.join("billing", "earlier").Leave(true)
			r.wait(ledFor)

			store.ExtendGrace(time.Now().Add(4 * time.Second))
			alone := r.greedyPod("shop", "alone")
			r.demandAll(3*time.Second, alone)
			expectShare(t, alone, want)
			r.demandAll(2*time.Second, alone)
			expectShare(t, alone, 1)
		})
	}
}
