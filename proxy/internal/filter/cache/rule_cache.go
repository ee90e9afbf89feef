package cache

import (
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/filter"
	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/internal/uptime"
)

// ruleCache is one rule's entries in the Store.
type ruleCache struct {
	store *Store
	keyer Keyer
	ttl   time.Duration
}

// lookup is a request, with where its response is kept.
type lookup struct {
	request *protocol.Request
	key     Key
	at      location
}

func (c *ruleCache) newLookup(x protocol.Exchange, from *filter.Origin, r *protocol.Request, trace []byte) lookup {
	return lookup{r, c.keyer.keyInTrace(from, x.Info().Destination, r, r.Target, trace), c.store.locate(x, r)}
}

// find returns the response to q, or nil. It goes by the rule as it is now, which may be stricter than it was.
func (c *ruleCache) find(q lookup, now time.Duration) *storedResponse {
	if !protocol.CanShare() {
		return nil
	}
	tooOld := min(c.ttl, oldestAccepted(q.request))
	shard := c.store.shardOf(q.at)
	shard.mu.Lock()
	defer shard.unlock()
	e := c.entryFor(shard, q)
	if e == nil || now >= e.expires || max(0, now-e.stored.received) >= tooOld {
		return nil
	}
	shard.touch(e, now)
	return e.stored
}

// entryFor relies on the latest variant being under the key itself, where it says which headers matter.
func (c *ruleCache) entryFor(shard *shard, q lookup) *entry {
	latest := shard.entries.get(q.key)
	if latest == nil || latest.variant == (Key{}) {
		return latest
	}
	variant := c.keyer.Variant(q.request, latest.stored.plain)
	if variant == latest.variant {
		return latest
	}
	shard.touch(latest, uptime.Now())
	return shard.entries.get(q.key.with(variant))
}

// fill makes the call, and keeps its response unless the path is written to meanwhile.
func (c *ruleCache) fill(q lookup, x protocol.Exchange, rc filter.Context, next filter.Filter) (result filter.Result) {
	requestedAt := uptime.Now()
	shard := c.store.shardOf(q.at)
	shard.mu.Lock()
	reading := shard.beginRead(q.at)
	shard.mu.Unlock()
	defer func() {
		now := uptime.Now()
		c.finishFill(q, reading, &result, requestedAt, now)
		c.store.trim(now)
	}()
	rc.Keep = true
	return next.Serve(x, rc)
}

func (c *ruleCache) finishFill(q lookup, reading pendingRead, result *filter.Result, requestedAt, now time.Duration) {
	shard := c.store.shardOf(q.at)
	shard.mu.Lock()
	defer shard.unlock()
	defer shard.endRead(reading)
	if goneOrForbidden(result) {
		if e := c.entryFor(shard, q); e != nil {
			if twin := shard.entries.get(q.key.with(e.variant)); twin != nil && twin != e {
				shard.remove(twin)
			}
			shard.remove(e)
		}
		return
	}
	if result.Response == nil || !result.Response.Shareable() || !reading.isCurrent() {
		return
	}
	r := shard.storedFor(result.Response, now)
	if r == nil || now-r.received >= c.ttl {
		return
	}
	e := entry{
		key: q.key, variant: c.keyer.Variant(q.request, r.plain), stored: r, resource: reading.resource,
		requestedAt: min(requestedAt, r.received), expires: uptime.After(r.received, c.ttl),
	}
	shard.add(e, now)
	if e.variant != (Key{}) {
		e.key = q.key.with(e.variant)
		shard.add(e, now)
	}
}

// goneOrForbidden reports a 401, 403, 404 or 410. After one of those, no older response may be served.
func goneOrForbidden(result *filter.Result) bool {
	status := result.Status.HTTP
	if result.Response != nil {
		status = result.Response.Status
	}
	return result.FallbackTrigger() == "" && (status == 401 || status == 403 || status == 404 || status == 410)
}
