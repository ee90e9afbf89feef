package globallimit

import (
	"maps"
	"slices"
	"time"

	"github.com/fusebox-operator/fusebox/internal/controlplane/reports"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// pod outlives its streams for as long as it holds a share.
type pod struct {
	reports.Pod
	// member is nil between streams.
	member    *Member
	claims    map[limitKey]*claim
	witnesses map[circuitKey]*witness
}

func newPod(identity reports.Pod) *pod {
	return &pod{Pod: identity, claims: map[limitKey]*claim{}, witnesses: map[circuitKey]*witness{}}
}

// Member is one stream's right to speak for its pod. It lapses when the pod joins again or is forgotten,
// so the late end of an old stream cannot undo a new one.
type Member struct {
	pool   *Pool
	pod    *pod
	wake   func()
	joined time.Time
	leases map[*claim]spec.Lease
	trips  map[*witness]spec.SharedTrip
}

// Report replaces what the sidecar has said. policyFor returns nil for a policy and target that it is not bound to.
// When those answers change, repeat the last Report: a sidecar does not.
func (m *Member) Report(use spec.GlobalUsage, policyFor func(policy, target string) *spec.Policy) {
	demands := admitDemands(m.pod.Namespace, use.Demands, policyFor)
	windows := admitWindows(m.pod.Namespace, use.Windows, policyFor)
	p := m.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if m.pod.member != m {
		return
	}
	now := time.Now()
	for key, c := range m.pod.claims {
		// One from an earlier stream stays: the sidecar may not have subscribed again yet.
		if _, kept := demands[key]; !kept && !c.silent() {
			p.dropClaim(c)
		}
	}
	for key, d := range demands {
		p.hearDemand(m.pod, key, d, now)
	}
	for key, w := range m.pod.witnesses {
		if next, kept := windows[key]; !kept || next.Generation != w.Generation {
			p.dropWitness(w)
		}
	}
	for key, w := range windows {
		p.hearWindow(m.pod, key, w, now)
	}
}

// Update returns what is new since the last call.
func (m *Member) Update() spec.GlobalUpdate {
	m.pool.mu.Lock()
	defer m.pool.mu.Unlock()
	leases, trips := m.leases, m.trips
	m.leases, m.trips = nil, nil
	if m.pod.member != m {
		return spec.GlobalUpdate{}
	}
	return spec.GlobalUpdate{Leases: slices.Collect(maps.Values(leases)), Trips: slices.Collect(maps.Values(trips))}
}

// Leave ends the stream. With goodbye the pod has stopped; without, it may still be using its shares.
func (m *Member) Leave(goodbye bool) {
	m.pool.mu.Lock()
	defer m.pool.mu.Unlock()
	switch {
	case m.pod.member != m:
	case goodbye:
		m.pool.forget(m.pod)
	default:
		m.pool.silence(m.pod, time.Now())
	}
}

func (m *Member) lease(c *claim, lease spec.Lease) {
	if m.leases == nil {
		m.leases = map[*claim]spec.Lease{}
	}
	m.leases[c] = lease
	m.pool.toWake[m] = struct{}{}
}

func (m *Member) trip(w *witness, trip spec.SharedTrip) {
	if m.trips == nil {
		m.trips = map[*witness]spec.SharedTrip{}
	}
	m.trips[w] = trip
	m.pool.toWake[m] = struct{}{}
}
