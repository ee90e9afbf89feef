package globallimit

import (
	"time"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// returnWithin is how long sidecars take to find a new leader.
const returnWithin = 2*spec.MaxReconnectDelay + time.Second

type limitKey struct {
	namespace string
	spec.LimitID
}

// limit is one shared limit, as the pods of one namespace hold it.
type limit struct {
	pool *Pool
	key  limitKey
	size
	claims map[*claim]struct{}
	// charged is the sum of the claims' charges.
	charged float64
	// absent is what an earlier leader may have leased to pods that have not returned. It is kept for them until absentUntil.
	absent      float64
	absentUntil time.Time
	settledAt   time.Time
}

func (l *limit) uncharged() float64 { return max(0, 1-l.charged) }

func (p *Pool) hearDemand(pod *pod, key limitKey, d demand, now time.Time) {
	c := pod.claims[key]
	switch {
	case c == nil && len(pod.claims) >= 2*spec.MaxDemands: // Those of earlier streams count too.
		return
	case c == nil:
		c = p.addClaim(pod, key, d, now)
		c.adopt(d)
		c.limit.absent = max(0, c.limit.absent-d.grain.share(d.grain.units(c.share)))
	case c.silent():
		c.adopt(d)
	case d == c.demand:
		return
	case d.held == c.share:
		c.acknowledge(d)
	case !c.pending() && d.held != c.held: // The sidecar has lost its lease, as when the policy is made anew.
		c.adopt(d)
	}
	c.demand, c.limit.size = d, d.size
	p.mark(c.limit)
}

func (p *Pool) addClaim(pod *pod, key limitKey, d demand, now time.Time) *claim {
	l := p.limits[key]
	if l == nil {
		l = &limit{pool: p, key: key, claims: map[*claim]struct{}{}, absent: 1, absentUntil: p.firstJoin.Add(returnWithin)}
		p.limits[key] = l
	}
	if d.held != spec.FirstShare && l.absent > 0 {
		l.absentUntil = now.Add(returnWithin) // Pods with another leader's leases are still coming in.
	}
	c := &claim{limit: l, pod: pod, meanWanted: d.wanted, turnSince: now}
	l.claims[c], pod.claims[key] = struct{}{}, c
	return c
}

func (p *Pool) dropClaim(c *claim) {
	l := c.limit
	c.setCharge(0)
	delete(l.claims, c)
	delete(c.pod.claims, l.key)
	if m := c.pod.member; m != nil {
		delete(m.leases, c)
	}
	p.release(c.pod)
	if p.mark(l); len(l.claims) == 0 {
		delete(p.limits, l.key)
	}
}

// expire stops waiting for those who have taken too long, and returns when it next will.
func (l *limit) expire(now time.Time) (next time.Time) {
	over := func(deadline time.Time) bool {
		if deadline.After(now) {
			next = sooner(next, deadline)
		}
		return !deadline.After(now)
	}
	if l.absent > 0 && over(l.absentUntil) && over(l.pool.expectedUntil()) {
		l.absent = 0
	}
	for c := range l.claims {
		switch {
		case c.silent() && over(c.silentSince.Add(holdFor)):
			l.pool.dropClaim(c)
		case !c.silent() && c.pending() && over(c.pendingSince.Add(holdFor)):
			c.setCharge(c.share)
		}
	}
	return next
}
