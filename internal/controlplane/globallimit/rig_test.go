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

// rig is a pool that has been leading for a while, on fake time, and a policy with a shared limit and a shared breaker.
type rig struct {
	pool   *Pool
	policy spec.Policy
	began  time.Time
}

func sharedPolicy() spec.Policy {
	policy := spectest.Smallest()
	policy.Breaker.Shared = true
	policy.RateLimits = []spec.RateLimit{{Name: overall.Name, Count: 100, Burst: 100, Per: spec.Duration(time.Second), Shared: true}}
	return policy
}

func newRig(t interface{ Context() context.Context }) *rig {
	r := &rig{pool: New(reports.NewStore().ExpectedUntil), policy: sharedPolicy()}
	go r.pool.Run(t.Context())
	r.join("shop", "earlier").Leave(true)
	r.wait(time.Minute)
	r.began = time.Now()
	return r
}

func (r *rig) join(namespace, name string) *Member {
	return r.pool.Join(reports.Pod{Namespace: namespace, Name: name, UID: types.UID(namespace + name)}, func() {})
}

func (r *rig) wait(d time.Duration) {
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

// asker is a sidecar that wants all of the limit.
type asker struct {
	*Member
	held float64
}

func (r *rig) asker(namespace, name string) *asker {
	return &asker{Member: r.join(namespace, name), held: spec.FirstShare}
}

func (r *rig) ask(d time.Duration, askers ...*asker) {
	for range d / spec.GlobalInterval {
		for _, a := range askers {
			for _, lease := range a.Update().Leases {
				a.held = lease.Share
			}
			a.Report(spec.GlobalUsage{Demands: []spec.Demand{{LimitID: overall, Wanted: 1, Held: a.held}}}, bound(&r.policy))
		}
		r.wait(spec.GlobalInterval)
	}
}

func (r *rig) see(m *Member, generation uint64, failures int) {
	w := spec.Window{Policy: r.policy.Name, CircuitID: payments, Generation: generation, Calls: failures, Failures: failures}
	m.Report(spec.GlobalUsage{Windows: []spec.Window{w}}, bound(&r.policy))
	r.wait(spec.GlobalInterval)
}

func (p *Pool) dueTimes() []time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Collect(maps.Values(p.due))
}

func (p *Pool) entries() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.pods) + len(p.limits) + len(p.circuits) + len(p.due) + len(p.toWake)
}
