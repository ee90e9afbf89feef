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
	*limiterState
}

// limiterState is the part of a limiter that outlives edits.
type limiterState struct {
	serial          uint64
	shards          []shard
	passed, refused atomic.Uint64
	// drained is those counts as of the last Drain. The Set's lock guards it.
	drained struct{ passed, refused uint64 }
	// lease is nil until the operator gives one. The Set's lock guards it.
	lease *float64
}

// newLimiter takes over the state of before, which may be nil, if that counted the same thing.
func newLimiter(id spec.LimitID, limit spec.RateLimit, before *limiter, serial uint64) *limiter {
	if limit.Entrance != "" {
		limit.Entrance = entrance.Normalize(limit.Entrance)
	}
	l := &limiter{
		RateLimit: limit, id: id, exceptions: map[spec.KeyHash]*shard{},
		refusal: protocol.NewMessage(protocol.RateLimited, id.Policy, "", fmt.Sprintf("the rate limit %s has been reached", limit.Name)),
	}
	var kept map[spec.KeyHash]*shard
	if before != nil && before.countsLike(l) {
		l.limiterState, kept = before.limiterState, before.exceptions
		l.reconfigure(true)
	} else {
		l.limiterState = &limiterState{serial: serial}
		l.makeShards()
	}
	for _, e := range limit.Exceptions {
		p := l.exceptionParams(e.Count)
		s := kept[e.Key]
		if s == nil {
			s = new(shard)
			s.init(p, uptime.Now())
		}
		s.reconfigure(p, true)
		l.exceptions[e.Key] = s
	}
	return l
}

func (l *limiter) countsLike(other *limiter) bool {
	sameKind := l.Concurrent == other.Concurrent && l.Shared == other.Shared
	sameKeys := l.OtherCallers == other.OtherCallers && reflect.DeepEqual(l.Key, other.Key)
	sameWatch := l.WhileBusy == other.WhileBusy && (l.WhileBusy == "" || l.Per == other.Per)
	return sameKind && sameKeys && sameWatch
}

func (l *limiter) makeShards() {
	if l.shards = make([]shard, 1); l.Key != nil || l.OtherCallers {
		l.shards = newKeyedShards()
	}
	p, now := newParams(&l.RateLimit, l.share()), uptime.Now()
	for i := range l.shards {
		l.shards[i].init(p, now)
	}
	switch s := &l.shards[0]; {
	case l.WhileBusy != "":
		s.usage = &routeUsage{passed: newSlidingWindow(l.Per.Std(), now)}
	case l.Shared:
		s.demand = newDemand(&l.RateLimit, now)
	}
}

// reconfigure brings the shards into line with the limit and its share.
func (l *limiter) reconfigure(topUp bool) {
	p := newParams(&l.RateLimit, l.share())
	for i := range l.shards {
		l.shards[i].reconfigure(p, topUp)
	}
	if l.Shared {
		l.shards[0].fitDemand(&l.RateLimit)
	}
}

// exceptionParams keeps the burst in proportion to the count.
func (l *limiter) exceptionParams(count int) params {
	own := l.RateLimit
	if own.Count, own.Burst = count, count; l.Count > 0 {
		own.Burst = int(math.Ceil(float64(l.Burst) * float64(count) / float64(l.Count)))
	}
	return newParams(&own, 1)
}
