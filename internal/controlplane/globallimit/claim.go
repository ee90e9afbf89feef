package globallimit

import (
	"cmp"
	"math"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

const (
	// holdFor is how long a pod that has gone silent, or does not acknowledge a cut, is taken to be using its share.
	// For ever would let a dead node starve the living.
	holdFor = 30 * time.Second
	// resendAfter is for a lease that reached a sidecar while it had no such limit.
	resendAfter = time.Second
	// turn is how long a pod keeps its permit while others wait, when there are too few for one each.
	turn = 2 * time.Second
)

// grain is how many units a limit is divided into.
type grain int

// rateGrain is fine enough to be no constraint: a pod can save up a small part of a rate until it makes a call.
const rateGrain grain = 1 << 24

// units rounds up, except for the error that share may have made.
func (g grain) units(share float64) int { return int(math.Ceil(share*float64(g) - 1e-6)) }

func (g grain) share(units int) float64 { return float64(units) / float64(g) }

// claim is one pod's standing with one limit.
type claim struct {
	limit *limit
	pod   *pod
	demand
	// meanWanted is wanted without its noise.
	meanWanted float64
	// share is the last lease, or what the pod came with. charge is the most that it may be using, and is never less.
	share, charge float64
	// pendingSince is when a lease was first sent that has not been acknowledged, and sentAt when one last was.
	pendingSince, sentAt time.Time
	silentSince          time.Time
	// turnSince is when the share last rose from nothing or fell to it.
	turnSince time.Time
}

func (c *claim) silent() bool { return !c.silentSince.IsZero() }

func (c *claim) pending() bool { return !c.pendingSince.IsZero() }

// adopt takes the pod's word for what it holds, as far as others have left room. So a false word starves nobody.
func (c *claim) adopt(d demand) {
	believed := max(c.charge+c.limit.uncharged(), spec.FirstShare)
	c.share = min(d.held, believed)
	c.setCharge(min(max(d.held, d.using), believed))
	c.pendingSince, c.sentAt, c.silentSince = time.Time{}, time.Time{}, time.Time{}
}

// acknowledge frees what a cut took, but for the calls still under way on it.
func (c *claim) acknowledge(d demand) {
	c.pendingSince = time.Time{}
	c.setCharge(max(c.share, min(c.charge, d.using)))
}

func (c *claim) setCharge(charge float64) {
	c.limit.charged += charge - c.charge
	c.charge = charge
}

func (c *claim) lease(share float64, now time.Time) {
	if (share == 0) != (c.share == 0) {
		c.turnSince = now
	}
	if !c.pending() {
		c.pendingSince = now
	}
	c.share, c.sentAt = share, now
	c.setCharge(max(c.charge, share))
	c.pod.member.lease(c, spec.Lease{LimitID: c.limit.key.LimitID, Share: share})
}

// The order in which pods get units that cannot be split.
const (
	inTurn = iota
	waiting
	pastTurn
	idle
)

func (c *claim) standing(now time.Time) int {
	switch {
	case c.share > 0 && now.Sub(c.turnSince) < turn:
		return inTurn
	case c.share > 0:
		return pastTurn
	case c.wanted > 0:
		return waiting
	}
	return idle
}

// compare puts the longest waiting first among those who wait, and the longest served last among the rest.
func (c *claim) compare(other *claim, now time.Time) int {
	standing, age := c.standing(now), other.turnSince.Compare(c.turnSince)
	if standing == waiting {
		age = -age
	}
	if order := cmp.Or(cmp.Compare(standing, other.standing(now)), age); order != 0 {
		return order
	}
	return cmp.Compare(c.pod.UID, other.pod.UID)
}
