package ratelimit

import (
	"hash/maphash"

	"github.com/fusebox-operator/fusebox/proxy/internal/filter"
	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/internal/telemetry/entrance"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// seed is secret, so nobody can choose keys that collide or that all fall in one shard.
var seed = maphash.MakeSeed()

// covers reports whether the limit is for this call's caller and entrance. named is the callers that its route's limits name.
func (l *limiter) covers(rc *filter.Context, named spec.CallerMatches) bool {
	switch {
	case l.Entrance != "" && !entrance.Within(rc.Entrance, l.Entrance):
		return false
	case len(l.Callers) > 0:
		return rc.From != nil && l.Callers.Has(rc.From.Caller)
	case l.OtherCallers:
		return rc.From != nil && !named.Has(rc.From.Caller)
	}
	return true
}

// locate returns where a call is counted, or no shard if it lacks the limit's key.
func (l *limiter) locate(scratch []byte, x protocol.Exchange, rc *filter.Context) (s *shard, key uint64) {
	var value []byte
	switch {
	case l.OtherCallers:
		// Unknown callers are told apart by address, so they neither escape the limit nor crowd into one.
		if value = rc.From.Name; len(value) == 0 {
			value = rc.From.IP.AppendTo(scratch)
		}
	case l.Key == nil:
		return &l.shards[0], 0
	case x.Info().Kind == protocol.HTTP || !l.Key.InRequest():
		value, _ = rc.Key(scratch, *l.Key, x)
	}
	if len(value) == 0 {
		return nil, 0
	}
	// SHA-256 costs more than all the rest of a limit, so only exceptions pay for it.
	if len(l.exceptions) > 0 {
		if s = l.exceptions[spec.HashKey(value)]; s != nil {
			return s, 0
		}
	}
	key = maphash.Bytes(seed, value)
	return &l.shards[key%keyShards], key
}
