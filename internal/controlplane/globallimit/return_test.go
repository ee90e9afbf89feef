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
			r := &rig{pool: New(store.ReturningUntil), policy: sharedPolicy()}
			go r.pool.Run(t.Context())
			r.join("billing", "earlier").Leave(true)
			r.wait(ledFor)

			store.Expect(time.Now().Add(4 * time.Second))
			alone := r.asker("shop", "alone")
			r.ask(3*time.Second, alone)
			holds(t, alone, want)
			r.ask(2*time.Second, alone)
			holds(t, alone, 1)
		})
	}
}
