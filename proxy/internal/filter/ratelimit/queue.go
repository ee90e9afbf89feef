package ratelimit

import (
	"errors"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/filter"
	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/internal/uptime"
)

// nextQueue returns the slowest of the queues in which the call has yet to wait, or nil. A call waits in one
// queue at a time, and the slowest comes first, so one that waits for its own key holds up no other key's.
func (a *admission) nextQueue() (slowest *reservation) {
	for i := range a.reservations {
		if r := &a.reservations[i]; r.holds == holdsQueueSlot && (slowest == nil || r.perSecond < slowest.perSecond) {
			slowest = r
		}
	}
	return slowest
}

// awaitTurn waits in one queue. It returns protocol.ErrPending if the turn has not come by maxWait, or by giveUpAt.
func (a *admission) awaitTurn(x protocol.Exchange, r *reservation, giveUpAt time.Duration) (now time.Duration, err error) {
	s := r.shard
	for {
		s.mu.Lock()
		if now = uptime.Now(); r.holds == holdsQueueSlot {
			r.state.join(&s.params, now, &a.waiter)
			r.holds, giveUpAt = holdsWaiter, min(giveUpAt, now+s.params.maxWait)
		}
		wait := r.state.poll(&s.params, now, &a.waiter)
		s.mu.Unlock()
		switch {
		case wait == 0:
			r.holds = holdsNothing
			return now, nil
		case now >= giveUpAt:
			return now, protocol.ErrPending
		}
		if err := x.Wait(a.waiter.wakeup, min(wait, giveUpAt-now)); errors.Is(err, protocol.ErrCallerLeft) {
			return now, err
		}
	}
}

// refuse is the result of a call that did not get its turn.
func (r *reservation) refuse(err error) filter.Result {
	if errors.Is(err, protocol.ErrCallerLeft) {
		return filter.Result{Err: err}
	}
	r.limiter.refused.Add(1)
	return filter.Result{Refusal: r.refusal(max(1, r.decision.wait))}
}
