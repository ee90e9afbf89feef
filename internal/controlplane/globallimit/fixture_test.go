package globallimit

import (
	"context"
	"maps"
	"slices"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/fusebox-operator/fusebox/internal/controlplane/reports"
	"github.com/fusebox-operator/fusebox/proxy/spec"
	"github.com/fusebox-operator/fusebox/proxy/spec/spectest"
)

var (
	overall  = spec.LimitID{Policy: "shop/payments", Target: "shop/payments", Route: spec.DefaultRoute, Name: "overall"}
	payments = spec.CircuitID{Service: "shop/payments", Route: spec.DefaultRoute}
)

// fixture is a Coordinator that has been leading for a while, on fake time, and a policy with a shared limit and a shared breaker.
type fixture struct {
	coordinator *Coordinator
	policy      spec.Policy
	began       time.Time
}

func sharedPolicy() spec.Policy {
	policy := spectest.Smallest()
	policy.Breaker.Shared = true
	policy.RateLimits = []spec.RateLimit{{Name: overall.Name, Count: 100, Burst: 100, Per: spec.Duration(time.Second), Shared: true}}
	return policy
}

func newFixture(t interface{ Context() context.Context }) *fixture {
	r := &fixture{coordinator: New(reports.NewStore().GraceUntil), policy: sharedPolicy()}
	go r.coordinator.Run(t.Context())
	r.join("shop", "earlier").Leave(true)
	r.wait(time.Minute)
	r.began = time.Now()
	return r
}

func (r *fixture) join(namespace, name string) *Session {
	return r.coordinator.Join(reports.Pod{Namespace: namespace, Name: name, UID: types.UID(namespace + name)}, func() {})
}

func (r *fixture) wait(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func bound(policy *spec.Policy) func(string, string) *spec.Policy {
	return func(name, target string) *spec.Policy {
		if name == policy.Name && target == overall.Target {
			return policy
		}
		return nil
	}
}

// greedyPod is a sidecar that wants all of the limit.
type greedyPod struct {
	*Session
	held float64
}

func (r *fixture) greedyPod(namespace, name string) *greedyPod {
	return &greedyPod{Session: r.join(namespace, name), held: spec.FirstShare}
}

func (r *fixture) demandAll(d time.Duration, pods ...*greedyPod) {
	for range d / spec.GlobalInterval {
		for _, a := range pods {
			for _, lease := range a.Update().Leases {
				a.held = lease.Share
			}
			a.Report(spec.GlobalUsage{Demands: []spec.Demand{{LimitID: overall, Wanted: 1, Held: a.held}}}, bound(&r.policy))
		}
		r.wait(spec.GlobalInterval)
	}
}

func (r *fixture) reportWindow(session *Session, generation uint64, failures int) {
	w := spec.Window{Policy: r.policy.Name, CircuitID: payments, Generation: generation, Calls: failures, Failures: failures}
	session.Report(spec.GlobalUsage{Windows: []spec.Window{w}}, bound(&r.policy))
	r.wait(spec.GlobalInterval)
}

func (co *Coordinator) dueTimes() []time.Time {
	co.mu.Lock()
	defer co.mu.Unlock()
	return slices.Collect(maps.Values(co.due))
}

func (co *Coordinator) entries() int {
	co.mu.Lock()
	defer co.mu.Unlock()
	return len(co.pods) + len(co.limits) + len(co.circuits) + len(co.due) + len(co.toWake)
}
