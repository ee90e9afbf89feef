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
	c := pod.allocations[key]
	switch {
	case c == nil && len(pod.allocations) >= 2*spec.MaxDemands: // The allocations of the pod's earlier streams count too.
		return
	case c == nil:
		c = co.addAllocation(pod, key, d, now)
		c.adopt(d)
		c.limit.inherited = max(0, c.limit.inherited-d.resolution.share(d.resolution.units(c.share)))
	case c.disconnected():
		c.adopt(d)
	case d == c.demand:
		return
	case d.held == c.share:
		c.acknowledge(d)
	case !c.pending() && d.held != c.held: // The sidecar has lost its lease, as when the policy is recreated.
		c.adopt(d)
	}
	c.demand, c.limit.limitSize = d, d.limitSize
	co.schedule(c.limit)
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
	c := &allocation{limit: l, pod: pod, meanWanted: d.wanted, sliceStart: now}
	l.allocations[c], pod.allocations[key] = struct{}{}, c
	return c
}

func (co *Coordinator) dropAllocation(c *allocation) {
	l := c.limit
	c.reserve(0)
	delete(l.allocations, c)
	delete(c.pod.allocations, l.key)
	if session := c.pod.session; session != nil {
		delete(session.leases, c)
	}
	co.release(c.pod)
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
	for c := range l.allocations {
		switch {
		case c.disconnected() && over(c.disconnectedAt.Add(leaseTimeout)):
			l.coordinator.dropAllocation(c)
		case !c.disconnected() && c.pending() && over(c.pendingSince.Add(leaseTimeout)):
			c.reserve(c.share)
		}
	}
	return next
}
