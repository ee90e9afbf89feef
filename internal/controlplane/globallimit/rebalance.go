package globallimit

import (
	"slices"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// deadbandPercent is how far a share may be from its target and be left alone. Without it, each
// small change in one pod's demand would cost a message to every pod.
const deadbandPercent = 2

// intervalPerPod spaces out the evaluations of a limit with thousands of pods, so that it cannot monopolize the Coordinator.
const intervalPerPod = 100 * time.Microsecond

// evaluate moves the shares towards their targets. A lower share is sent at once. A higher one gets only what no pod
// may still be using, and so waits for the lower ones to be acknowledged.
func (l *limit) evaluate(now time.Time) time.Time {
	if notBefore := l.evaluatedAt.Add(time.Duration(len(l.allocations)) * intervalPerPod); now.Before(notBefore) {
		return notBefore
	}
	next := earliest(l.expire(now), l.smooth(now))
	l.evaluatedAt = now
	res := l.resolution
	room := int(res) - res.units(l.inherited)
	free := room
	var live []*allocation
	for c := range l.allocations {
		free -= res.units(c.reserved)
		if c.disconnected() {
			room -= res.units(c.reserved)
		} else {
			live = append(live, c)
		}
	}
	// Even if disconnected pods hold the whole limit, a new pod keeps its first share.
	room = max(room, res.units(spec.FirstShare))
	if res != rateResolution {
		slices.SortFunc(live, func(a, b *allocation) int { return a.compare(b, now) })
	}
	wants, shares := make([]int, len(live)), make([]int, len(live))
	for i, c := range live {
		wants[i], shares[i] = res.units(c.meanWanted), res.units(c.share)
	}
	for i, target := range applyDeadband(divide(room, wants), shares, room) {
		c := live[i]
		if target == 0 && wants[i] > 0 {
			next = earliest(next, now.Add(timeSlice/4)) // This pod is waiting for another's time slice to end.
		}
		// Only one lease is in flight at a time, or an acknowledgement could be mistaken for that of a later one.
		if !c.pending() || now.Sub(c.sentAt) >= resendAfter {
			reserved := res.units(c.reserved)
			target = min(target, reserved+max(free, 0))
			free -= max(target-reserved, 0)
			l.move(c, target, now)
		}
		if c.pending() {
			next = earliest(next, c.sentAt.Add(resendAfter))
		}
	}
	return next
}

// smooth updates each pod's mean demand. If any has yet to converge, it returns when to do so again.
func (l *limit) smooth(now time.Time) (next time.Time) {
	s, elapsed := newSmoother(l.perSecond, len(l.allocations)), now.Sub(l.evaluatedAt)
	for c := range l.allocations {
		if c.meanWanted = s.next(c.meanWanted, c.wanted, elapsed); c.meanWanted != c.wanted {
			next = now.Add(spec.GlobalInterval)
		}
	}
	return next
}

func (l *limit) move(c *allocation, units int, now time.Time) {
	switch share := l.resolution.share(units); {
	case c.pending() && share == c.held:
		// A sidecar reports only changes, so it would not acknowledge a return to the share that it holds.
		// The lease in flight has to be acknowledged first.
		c.lease(c.share, now)
	case share == c.held:
		c.share = share
		c.reserve(max(c.reserved, share))
	default:
		c.lease(share, now)
	}
}

// applyDeadband replaces each target that is close to the present share with that share, as far as room allows.
func applyDeadband(targets, shares []int, room int) []int {
	near := func(i int) bool {
		return 100*max(targets[i]-shares[i], shares[i]-targets[i]) <= deadbandPercent*targets[i]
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
