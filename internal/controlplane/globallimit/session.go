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
	// session is nil between streams.
	session     *Session
	allocations map[limitKey]*allocation
	windows     map[circuitKey]*podWindow
}

func newPod(identity reports.Pod) *pod {
	return &pod{Pod: identity, allocations: map[limitKey]*allocation{}, windows: map[circuitKey]*podWindow{}}
}

// Session is one stream's handle on its pod. It stops having any effect when the pod joins again or is forgotten,
// so the late end of an old stream cannot undo a new one.
type Session struct {
	coordinator *Coordinator
	pod         *pod
	wake        func()
	joined      time.Time
	leases      map[*allocation]spec.Lease
	trips       map[*podWindow]spec.SharedTrip
}

// Report replaces the sidecar's usage. policyFor returns nil for a policy and target that the sidecar is not bound to.
// When its bindings change, call Report again with the last usage: the sidecar does not resend it.
func (session *Session) Report(usage spec.GlobalUsage, policyFor func(policy, target string) *spec.Policy) {
	demands := validDemands(session.pod.Namespace, usage.Demands, policyFor)
	windows := validWindows(session.pod.Namespace, usage.Windows, policyFor)
	co := session.coordinator
	co.mu.Lock()
	defer co.mu.Unlock()
	if session.pod.session != session {
		return
	}
	now := time.Now()
	for key, a := range session.pod.allocations {
		// An allocation from an earlier stream stays, because the sidecar may not have subscribed again yet.
		if _, kept := demands[key]; !kept && !a.disconnected() {
			co.dropAllocation(a)
		}
	}
	for key, d := range demands {
		co.recordDemand(session.pod, key, d, now)
	}
	for key, w := range session.pod.windows {
		if next, kept := windows[key]; !kept || next.Generation != w.Generation {
			co.dropWindow(w)
		}
	}
	for key, w := range windows {
		co.recordWindow(session.pod, key, w, now)
	}
}

// Update returns the leases and trips that are new since the last call.
func (session *Session) Update() spec.GlobalUpdate {
	session.coordinator.mu.Lock()
	defer session.coordinator.mu.Unlock()
	leases, trips := session.leases, session.trips
	session.leases, session.trips = nil, nil
	if session.pod.session != session {
		return spec.GlobalUpdate{}
	}
	return spec.GlobalUpdate{Leases: slices.Collect(maps.Values(leases)), Trips: slices.Collect(maps.Values(trips))}
}

// Leave ends the stream. With goodbye the pod has stopped; without, it may still be using its shares.
func (session *Session) Leave(goodbye bool) {
	session.coordinator.mu.Lock()
	defer session.coordinator.mu.Unlock()
	switch {
	case session.pod.session != session:
	case goodbye:
		session.coordinator.forget(session.pod)
	default:
		session.coordinator.disconnect(session.pod, time.Now())
	}
}

func (session *Session) lease(a *allocation, lease spec.Lease) {
	if session.leases == nil {
		session.leases = map[*allocation]spec.Lease{}
	}
	session.leases[a] = lease
	session.coordinator.toWake[session] = struct{}{}
}

func (session *Session) trip(w *podWindow, trip spec.SharedTrip) {
	if session.trips == nil {
		session.trips = map[*podWindow]spec.SharedTrip{}
	}
	session.trips[w] = trip
	session.coordinator.toWake[session] = struct{}{}
}
