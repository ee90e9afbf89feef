package ratelimit

import (
	"errors"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/filter"
	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/internal/uptime"
)

// nextQueue returns the slowest of the queues in which the call has yet to wait, or nil. A call stands in one
// line at a time, and the slowest comes first, so one that waits for its own key holds up no other key's.
func (t *ticket) nextQueue() (slowest *claim) {
	for i := range t.claims {
		if c := &t.claims[i]; c.holds == place && (slowest == nil || c.perSecond < slowest.perSecond) {
			slowest = c
		}
	}
	return slowest
}

// awaitTurn waits in one queue. It returns protocol.ErrPending if the turn has not come by maxWait, or by giveUpAt.
func (t *ticket) awaitTurn(x protocol.Exchange, c *claim, giveUpAt time.Duration) (now time.Duration, err error) {
	s := c.shard
	for {
		s.mu.Lock()
		if now = uptime.Now(); c.holds == place {
			c.account.Join(&s.rule, now, &t.waiter)
			c.holds, giveUpAt = inLine, min(giveUpAt, now+s.rule.MaxWait())
		}
		wait := c.account.Poll(&s.rule, now, &t.waiter)
		s.mu.Unlock()
		switch {
		case wait == 0:
			c.holds = nothing
			return now, nil
		case now >= giveUpAt:
			return now, protocol.ErrPending
		}
		if err := x.Wait(t.waiter.Wake, min(wait, giveUpAt-now)); errors.Is(err, protocol.ErrCallerLeft) {
			return now, err
		}
	}
}

// turnAway is the result of a call that did not get its turn.
func (c *claim) turnAway(err error) filter.Result {
	if errors.Is(err, protocol.ErrCallerLeft) {
		return filter.Result{Err: err}
	}
	c.limiter.refused.Add(1)
	return filter.Result{Refusal: c.refusal(max(1, c.verdict.Wait))}
}
