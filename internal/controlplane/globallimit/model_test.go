package globallimit

import (
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// modelSidecar gets its leases, and has its reports heard, as late as the test pleases but in order.
type modelSidecar struct {
	*Session
	spec.Demand
	down []spec.Lease
	up   []spec.Demand
	last spec.Demand
}

func (s *modelSidecar) queueReport() {
	if s.Demand != s.last {
		s.up, s.last = append(s.up, s.Demand), s.Demand
	}
}

func (s *modelSidecar) receiveLease() {
	if s.down = append(s.down, s.Update().Leases...); len(s.down) > 0 {
		s.Held, s.down = s.down[0].Share, s.down[1:]
	}
}

func (s *modelSidecar) deliverReport(policy *spec.Policy) {
	if len(s.up) > 0 {
		s.Report(spec.GlobalUsage{Demands: s.up[:1]}, bound(policy))
		s.up = s.up[1:]
	}
}

func TestSharesInForceNeverPassTheWholeHoweverMessagesLag(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			r := newFixture(t)
			if rapid.Bool().Draw(t, "concurrent") {
				r.policy.RateLimits[0] = spec.RateLimit{Name: overall.Name, Shared: true, Concurrent: true, Count: rapid.IntRange(1, 30).Draw(t, "count")}
			}
			var sidecars []*modelSidecar
			for i := range rapid.IntRange(2, 5).Draw(t, "pods") {
				sidecars = append(sidecars, &modelSidecar{Session: r.join("shop", fmt.Sprint(i)), Demand: spec.Demand{LimitID: overall, Held: spec.FirstShare}})
			}
			held := func() (sum float64) {
				for _, s := range sidecars {
					sum += s.Held
				}
				return sum
			}
			converge := func() {
				for range 20 {
					for _, s := range sidecars {
						s.receiveLease()
						s.queueReport()
						s.deliverReport(&r.policy)
					}
					r.wait(200 * time.Millisecond)
				}
			}
			converge()
			for range rapid.IntRange(0, 200).Draw(t, "steps") {
				switch s := sidecars[rapid.IntRange(0, len(sidecars)-1).Draw(t, "pod")]; rapid.IntRange(0, 4).Draw(t, "step") {
				case 0:
					s.Wanted = rapid.SampledFrom([]float64{0, 0.1, 0.3, 1}).Draw(t, "wanted")
					s.queueReport()
				case 1:
					s.queueReport()
				case 2:
					s.receiveLease()
				case 3:
					s.deliverReport(&r.policy)
				case 4:
					r.wait(rapid.SampledFrom([]time.Duration{batchInterval, batchInterval, resendAfter}).Draw(t, "wait"))
				}
				if held() > 1+1e-9 && time.Since(r.began) < leaseTimeout {
					t.Fatalf("the pods hold %v", held())
				}
			}
			for _, s := range sidecars {
				s.Wanted = 0
				for s.queueReport(); len(s.up) > 0; {
					s.deliverReport(&r.policy)
				}
			}
			converge()
			converge()
			if sum := held(); sum < 0.97 || sum > 1+1e-9 || len(r.coordinator.dueTimes()) > 0 {
				t.Fatalf("at rest the pods hold %v, and %d rules are due", sum, len(r.coordinator.dueTimes()))
			}
		})
	})
}
