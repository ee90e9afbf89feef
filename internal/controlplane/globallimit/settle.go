package globallimit

import (
	"slices"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// slackPercent is how far a share may be from its target and be left alone. Without it, each
// small change in one pod's demand would cost a message to every pod.
const slackPercent = 2

// restPerPod spaces out the divisions of a limit with thousands of pods, so that one cannot keep the pool busy.
const restPerPod = 100 * time.Microsecond

// settle moves the shares towards their targets. A cut goes out at once. A rise gets only what no pod may
// still be using, and so waits for the cuts to be acknowledged.
func (l *limit) settle(now time.Time) time.Time {
	if rested := l.settledAt.Add(time.Duration(len(l.claims)) * restPerPod); now.Before(rested) {
		return rested
	}
	next := sooner(l.expire(now), l.smooth(now))
	l.settledAt = now
	g := l.grain
	room := int(g) - g.units(l.absent)
	free := room
	var live []*claim
	for c := range l.claims {
		if free -= g.units(c.charge); c.silent() {
			room -= g.units(c.charge)
		} else {
			live = append(live, c)
		}
	}
	// Though the silent hold all, a newcomer is not cut to nothing.
	room = max(room, g.units(spec.FirstShare))
	if g != rateGrain {
		slices.SortFunc(live, func(a, b *claim) int { return a.compare(b, now) })
	}
	wants, shares := make([]int, len(live)), make([]int, len(live))
	for i, c := range live {
		wants[i], shares[i] = g.units(c.meanWanted), g.units(c.share)
	}
	for i, target := range steady(divide(room, wants), shares, room) {
		c := live[i]
		if target == 0 && wants[i] > 0 {
			next = sooner(next, now.Add(turn/4)) // It waits for another's turn to end.
		}
		// One lease at a time, or an acknowledgement could be taken for that of a later one.
		if !c.pending() || now.Sub(c.sentAt) >= resendAfter {
			charge := g.units(c.charge)
			target = min(target, charge+max(free, 0))
			free -= max(target-charge, 0)
			l.move(c, target, now)
		}
		if c.pending() {
			next = sooner(next, c.sentAt.Add(resendAfter))
		}
	}
	return next
}

// smooth returns when a mean will have moved further, if any is still on its way.
func (l *limit) smooth(now time.Time) (next time.Time) {
	s, elapsed := newSmoother(l.perSecond, len(l.claims)), now.Sub(l.settledAt)
	for c := range l.claims {
		if c.meanWanted = s.next(c.meanWanted, c.wanted, elapsed); c.meanWanted != c.wanted {
			next = now.Add(spec.GlobalInterval)
		}
	}
	return next
}

func (l *limit) move(c *claim, units int, now time.Time) {
	switch share := l.grain.share(units); {
	case c.pending() && share == c.held:
		// No report would acknowledge a return to what it holds, so the lease on its way must be answered first.
		c.lease(c.share, now)
	case share == c.held:
		c.share = share
		c.setCharge(max(c.charge, share))
	default:
		c.lease(share, now)
	}
}

// steady replaces each target that is close to the present share with that share, as far as room allows.
func steady(targets, shares []int, room int) []int {
	near := func(i int) bool {
		return 100*max(targets[i]-shares[i], shares[i]-targets[i]) <= slackPercent*targets[i]
	}
	for i := range targets {
		if shares[i] < targets[i] && near(i) {
			targets[i] = shares[i]
		}
		room -= targets[i]
	}
	for i := range targets {
		if over := shares[i] - targets[i]; 0 < over && over <= room && near(i) {
			targets[i] = shares[i]
			room -= over
		}
	}
	return targets
}
