package ratelimit

import (
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/internal/uptime"
)

// ticket is all that one call has of its limits. Tickets are pooled.
type ticket struct {
	claims    []claim
	debitedAt time.Duration
	waiter    Waiter
	scratch   [256]byte
}

// claim is a call's part in one limit.
type claim struct {
	limiter *limiter
	shard   *shard
	key     uint64
	account *account
	verdict Decision
	holds   holding
	// perSecond is the rate of the queue in which the call has a place.
	perSecond float64
}

// holding is what a claim must give back.
type holding uint8

const (
	nothing holding = iota
	// token is given back only if the call is never sent.
	token
	permit
	// place is booked in a queue, and becomes inLine when the call begins to wait there.
	place
	inLine
	// watch is a call that a whileBusy limit counts as under way.
	watch
)

func newTicket() *ticket { return &ticket{waiter: Waiter{Wake: make(chan struct{}, 1)}} }

// debit takes from every claim's limit, or else from none and returns the refusal of the one that will refuse longest.
func (t *ticket) debit(now, patience time.Duration, observing bool) (refusal protocol.Refusal) {
	for i := range t.claims {
		t.claims[i].shard.mu.Lock()
	}
	defer t.unlock()
	var longest *claim
	wantsShare := true
	for i := range t.claims {
		c := &t.claims[i]
		if c.check(now, patience); c.verdict.Admit {
			continue
		}
		c.limiter.refused.Add(1)
		wantsShare = wantsShare && c.limiter.Shared
		if longest == nil || c.verdict.Wait > longest.verdict.Wait {
			longest = c
		}
	}
	for i := range t.claims {
		c := &t.claims[i]
		// A larger share would not help a call that the pod's own limits refuse.
		if c.limiter.Shared && wantsShare {
			c.noteDemand(now)
		}
		if longest == nil {
			c.take(observing)
		}
	}
	if t.debitedAt = now; longest != nil {
		refusal = longest.refusal(longest.verdict.Wait)
	}
	return refusal
}

func (t *ticket) unlock() {
	for i := range t.claims {
		t.claims[i].shard.mu.Unlock()
	}
}

// pass counts a call that is about to be sent, and makes its tokens spent.
func (t *ticket) pass() {
	for i := range t.claims {
		c := &t.claims[i]
		if c.limiter.passed.Add(1); c.holds == token {
			c.holds = nothing
		}
	}
}

// settle gives back whatever the call still holds, however far it got, and empties the ticket.
func (t *ticket) settle() {
	for i := range t.claims {
		if c := &t.claims[i]; c.holds != nothing {
			t.giveBack(c)
		}
	}
	clear(t.claims)
	t.claims = t.claims[:0]
}

func (t *ticket) giveBack(c *claim) {
	s := c.shard
	s.mu.Lock()
	defer s.mu.Unlock()
	switch c.holds {
	case token:
		if c.account.key == c.key || c.account == &s.common {
			c.account.Refund(&s.rule, t.debitedAt, uptime.Now())
		}
	case permit, place:
		c.account.Release()
	case inLine:
		c.account.Leave(&t.waiter)
	case watch:
		s.watched.inFlight--
	}
}

func (c *claim) check(now, patience time.Duration) {
	s := c.shard
	if s.watched != nil {
		c.verdict = s.watched.check(c.limiter, now)
		return
	}
	c.account = s.account(c.key, now)
	c.verdict = c.account.Check(&s.rule, now, patience)
	c.account.hot = c.account.hot || !c.verdict.Admit
}

func (c *claim) take(observing bool) {
	switch s := c.shard; {
	case s.watched != nil:
	case c.limiter.Concurrent:
		c.account.Hold()
		c.holds = permit
	case s.rule.Paced() && !observing:
		c.account.Hold()
		c.holds, c.perSecond = place, s.rule.PerSecond()
	default:
		c.account.Take(&s.rule)
		c.holds = token
	}
}

func (c *claim) refusal(retryAfter time.Duration) protocol.Refusal {
	switch l := c.limiter; {
	case l.Shared && !l.Concurrent && l.Count > 0:
		// A small share makes a long wait, but the pod is about to ask for more.
		retryAfter = min(retryAfter, max(time.Second, l.Per.Std()))
	case retryAfter == Never:
		retryAfter = 0
	}
	return protocol.Refusal{Message: c.limiter.refusal, RetryAfter: retryAfter}
}
