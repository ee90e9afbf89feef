package globallimit

import (
	"time"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// reconnectWindow is how long sidecars take to find a new leader.
const reconnectWindow = 2*spec.MaxReconnectDelay + time.Second

type limitKey struct {
	namespace string
	spec.LimitID
}

// limit is one shared limit, as the pods of one namespace hold it.
type limit struct {
	coordinator *Coordinator
	key         limitKey
	limitSize
	allocations map[*allocation]struct{}
	// reserved is the sum of what the allocations reserve.
	reserved float64
	// inherited is what an earlier leader may have leased to pods that have not reconnected. It is kept for them until inheritedUntil.
	inherited      float64
	inheritedUntil time.Time
	evaluatedAt    time.Time
}

func (l *limit) unreserved() float64 { return max(0, 1-l.reserved) }

func (co *Coordinator) recordDemand(pod *pod, key limitKey, d demand, now time.Time) {
	a := pod.allocations[key]
	switch {
	case a == nil && len(pod.allocations) >= 2*spec.MaxDemands: // The allocations of the pod's earlier streams count too.
		return
	case a == nil:
		a = co.addAllocation(pod, key, d, now)
		a.adopt(d)
		a.limit.inherited = max(0, a.limit.inherited-d.resolution.share(d.resolution.units(a.share)))
	case a.disconnected():
		a.adopt(d)
	case d == a.demand:
		return
	case d.held == a.share:
		a.acknowledge(d)
	case !a.pending() && d.held != a.held: // The sidecar has lost its lease, as when the policy is recreated.
		a.adopt(d)
	}
	a.demand, a.limit.limitSize = d, d.limitSize
	co.schedule(a.limit)
}

func (co *Coordinator) addAllocation(pod *pod, key limitKey, d demand, now time.Time) *allocation {
	l := co.limits[key]
	if l == nil {
		l = &limit{
			coordinator: co, key: key, allocations: map[*allocation]struct{}{},
			inherited: 1, inheritedUntil: co.firstJoin.Add(reconnectWindow),
		}
		co.limits[key] = l
	}
	if d.held != spec.FirstShare && l.inherited > 0 {
		l.inheritedUntil = now.Add(reconnectWindow) // Pods with another leader's leases are still coming in.
	}
	a := &allocation{limit: l, pod: pod, meanWanted: d.wanted, sliceStart: now}
	l.allocations[a], pod.allocations[key] = struct{}{}, a
	return a
}

func (co *Coordinator) dropAllocation(a *allocation) {
	l := a.limit
	a.reserve(0)
	delete(l.allocations, a)
	delete(a.pod.allocations, l.key)
	if session := a.pod.session; session != nil {
		delete(session.leases, a)
	}
	co.release(a.pod)
	co.schedule(l)
	if len(l.allocations) == 0 {
		delete(co.limits, l.key)
	}
}

// expire frees the shares whose timeouts have passed, and returns when the next one will.
func (l *limit) expire(now time.Time) (next time.Time) {
	over := func(deadline time.Time) bool {
		if deadline.After(now) {
			next = earliest(next, deadline)
		}
		return !deadline.After(now)
	}
	if l.inherited > 0 && over(l.inheritedUntil) && over(l.coordinator.graceUntil()) {
		l.inherited = 0
	}
	for a := range l.allocations {
		switch {
		case a.disconnected() && over(a.disconnectedAt.Add(leaseTimeout)):
			l.coordinator.dropAllocation(a)
		case !a.disconnected() && a.pending() && over(a.pendingSince.Add(leaseTimeout)):
			a.reserve(a.share)
		}
	}
	return next
}
