package ratelimit

import (
	"fmt"
	"math"
	"reflect"
	"sync/atomic"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/internal/telemetry/entrance"
	"github.com/fusebox-operator/fusebox/proxy/internal/uptime"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// limiter is a limit as it is written until the next edit. Only its state changes.
type limiter struct {
	spec.RateLimit
	id      spec.LimitID
	refusal *protocol.Message
	// exceptions have shards of their own, so they are never evicted.
	exceptions map[spec.KeyHash]*shard
	*state
}

// state is the part of a limiter that outlives edits.
type state struct {
	serial          uint64
	shards          []shard
	passed, refused atomic.Uint64
	// drained is what Drain has told of those. The Set's lock guards it.
	drained struct{ passed, refused uint64 }
	// lease is nil until the operator gives one. The Set's lock guards it.
	lease *float64
}

// newLimiter takes over the state of before, which may be nil, if that counted the same thing.
func newLimiter(id spec.LimitID, written spec.RateLimit, before *limiter, serial uint64) *limiter {
	if written.Entrance != "" {
		written.Entrance = entrance.Normal(written.Entrance)
	}
	l := &limiter{
		RateLimit: written, id: id, exceptions: map[spec.KeyHash]*shard{},
		refusal: protocol.NewMessage(protocol.RateLimited, id.Policy, "", fmt.Sprintf("the rate limit %s has been reached", written.Name)),
	}
	var kept map[spec.KeyHash]*shard
	if before != nil && before.countsLike(l) {
		l.state, kept = before.state, before.exceptions
		l.retune(true)
	} else {
		l.state = &state{serial: serial}
		l.makeShards()
	}
	for _, e := range written.Exceptions {
		rule := l.exceptionRule(e.Count)
		s := kept[e.Key]
		if s == nil {
			s = new(shard)
			s.init(rule, uptime.Now())
		}
		s.retune(rule, true)
		l.exceptions[e.Key] = s
	}
	return l
}

func (l *limiter) countsLike(other *limiter) bool {
	return l.Concurrent == other.Concurrent && l.Shared == other.Shared && l.OtherCallers == other.OtherCallers &&
		reflect.DeepEqual(l.Key, other.Key) && l.WhileBusy == other.WhileBusy && (l.WhileBusy == "" || l.Per == other.Per)
}

func (l *limiter) makeShards() {
	if l.shards = make([]shard, 1); l.Key != nil || l.OtherCallers {
		l.shards = newKeyedShards()
	}
	rule, now := NewRule(&l.RateLimit, l.share()), uptime.Now()
	for i := range l.shards {
		l.shards[i].init(rule, now)
	}
	switch s := &l.shards[0]; {
	case l.WhileBusy != "":
		s.watched = &watched{passed: NewWindow(l.Per.Std(), now)}
	case l.Shared:
		s.demand = newDemand(&l.RateLimit, now)
	}
}

// retune brings the shards into line with the limit and its share.
func (l *limiter) retune(topUp bool) {
	rule := NewRule(&l.RateLimit, l.share())
	for i := range l.shards {
		l.shards[i].retune(rule, topUp)
	}
	if l.Shared {
		l.shards[0].fitDemand(&l.RateLimit)
	}
}

// exceptionRule keeps the burst in proportion to the count.
func (l *limiter) exceptionRule(count int) Rule {
	own := l.RateLimit
	if own.Count, own.Burst = count, count; l.Count > 0 {
		own.Burst = int(math.Ceil(float64(l.Burst) * float64(count) / float64(l.Count)))
	}
	return NewRule(&own, 1)
}
