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
	for alloc := range l.allocations {
		free -= res.units(alloc.reserved)
		if alloc.disconnected() {
			room -= res.units(alloc.reserved)
		} else {
			live = append(live, alloc)
		}
	}
	// Even if disconnected pods hold the whole limit, a new pod keeps its first share.
	room = max(room, res.units(spec.FirstShare))
	if res != rateResolution {
		slices.SortFunc(live, func(a, b *allocation) int { return a.compare(b, now) })
	}
	wants, shares := make([]int, len(live)), make([]int, len(live))
	for i, alloc := range live {
		wants[i], shares[i] = res.units(alloc.meanWanted), res.units(alloc.share)
	}
	for i, target := range applyDeadband(divide(room, wants), shares, room) {
		alloc := live[i]
		if target == 0 && wants[i] > 0 {
			next = earliest(next, now.Add(timeSlice/4)) // This pod is waiting for another's time slice to end.
		}
		// Only one lease is in flight at a time, or an acknowledgement could be mistaken for that of a later one.
		if !alloc.pending() || now.Sub(alloc.sentAt) >= resendAfter {
			reserved := res.units(alloc.reserved)
			target = min(target, reserved+max(free, 0))
			free -= max(target-reserved, 0)
			l.move(alloc, target, now)
		}
		if alloc.pending() {
			next = earliest(next, alloc.sentAt.Add(resendAfter))
		}
	}
	return next
}

// smooth updates each pod's mean demand. If any has yet to converge, it returns when to do so again.
func (l *limit) smooth(now time.Time) (next time.Time) {
	s, elapsed := newSmoother(l.perSecond, len(l.allocations)), now.Sub(l.evaluatedAt)
	for alloc := range l.allocations {
		if alloc.meanWanted = s.next(alloc.meanWanted, alloc.wanted, elapsed); alloc.meanWanted != alloc.wanted {
			next = now.Add(spec.GlobalInterval)
		}
	}
	return next
}

func (l *limit) move(alloc *allocation, units int, now time.Time) {
	switch share := l.resolution.share(units); {
	case alloc.pending() && share == alloc.held:
		// A sidecar reports only changes, so it would not acknowledge a return to the share that it holds.
		// The lease in flight has to be acknowledged first.
		alloc.lease(alloc.share, now)
	case share == alloc.held:
		alloc.share = share
		alloc.reserve(max(alloc.reserved, share))
	default:
		alloc.lease(share, now)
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
