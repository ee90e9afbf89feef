package cache

import (
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/filter"
	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/internal/uptime"
)

// shelf is one rule's entries in the Store.
type shelf struct {
	store   *Store
	keyer   Keyer
	keepFor time.Duration
}

// question is a request, with where its answer is kept.
type question struct {
	request *protocol.Request
	key     Key
	at      location
}

func (s *shelf) question(x protocol.Exchange, from *filter.Origin, r *protocol.Request, trace []byte) question {
	return question{r, s.keyer.keyInTrace(from, x.Info().Destination, r, r.Target, trace), s.store.locate(x, r)}
}

// find returns the reply to q, or nil. It goes by the rule as it is now, which may be stricter than it was.
func (s *shelf) find(q question, now time.Duration) *reply {
	if !protocol.MayLend() {
		return nil
	}
	tooOld := min(s.keepFor, oldestAccepted(q.request))
	shard := s.store.shardOf(q.at)
	shard.mu.Lock()
	defer shard.unlock()
	e := s.entryFor(shard, q)
	if e == nil || now >= e.expires || max(0, now-e.reply.received) >= tooOld {
		return nil
	}
	shard.touch(e, now)
	return e.reply
}

// entryFor relies on the latest variant being under the key itself, where it says which headers matter.
func (s *shelf) entryFor(shard *shard, q question) *entry {
	latest := shard.entries.get(q.key)
	if latest == nil || latest.variant == (Key{}) {
		return latest
	}
	variant := s.keyer.Variant(q.request, latest.reply.plain)
	if variant == latest.variant {
		return latest
	}
	shard.touch(latest, uptime.Now())
	return shard.entries.get(q.key.with(variant))
}

// fill makes the call, and keeps its response unless the path is written to meanwhile.
func (s *shelf) fill(q question, x protocol.Exchange, rc filter.Context, next filter.Filter) (result filter.Result) {
	asked := uptime.Now()
	shard := s.store.shardOf(q.at)
	shard.mu.Lock()
	reading := shard.beginRead(q.at)
	shard.mu.Unlock()
	defer func() {
		now := uptime.Now()
		s.settle(q, reading, &result, asked, now)
		s.store.trim(now)
	}()
	rc.Keep = true
	return next.Serve(x, rc)
}

func (s *shelf) settle(q question, reading read, result *filter.Result, asked, now time.Duration) {
	shard := s.store.shardOf(q.at)
	shard.mu.Lock()
	defer shard.unlock()
	defer shard.endRead(reading)
	if withdrawn(result) {
		if e := s.entryFor(shard, q); e != nil {
			if twin := shard.entries.get(q.key.with(e.variant)); twin != nil && twin != e {
				shard.remove(twin)
			}
			shard.remove(e)
		}
		return
	}
	if result.Response == nil || !result.Response.Shareable() || !reading.current() {
		return
	}
	r := shard.replyFor(result.Response, now)
	if r == nil || now-r.received >= s.keepFor {
		return
	}
	e := entry{
		key: q.key, variant: s.keyer.Variant(q.request, r.plain), reply: r, place: reading.place,
		asked: min(asked, r.received), expires: uptime.After(r.received, s.keepFor),
	}
	shard.add(e, now)
	if e.variant != (Key{}) {
		e.key = q.key.with(e.variant)
		shard.add(e, now)
	}
}

// withdrawn reports an answer that the thing is gone or forbidden, which no older response may undo.
func withdrawn(result *filter.Result) bool {
	status := result.Status.HTTP
	if result.Response != nil {
		status = result.Response.Status
	}
	return result.FallbackTrigger() == "" && (status == 401 || status == 403 || status == 404 || status == 410)
}
