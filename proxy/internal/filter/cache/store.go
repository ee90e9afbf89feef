package cache

import (
	"hash/maphash"
	"net/netip"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/memory"
	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/internal/uptime"
	"github.com/fusebox-operator/fusebox/proxy/match"
)

const shardCount = 16

// MaxStored is a Store's share of the memory budget, its own bookkeeping included. At the bound the entries that were used
// longest ago go. A full budget stops new entries but evicts none, since stale responses are needed most when calls pile up.
func MaxStored() int { return int(memory.Budget() / 6) }

// Store holds a sidecar's shared responses, and knows its shared calls.
type Store struct {
	seed        maphash.Seed
	bytes       *atomic.Int64
	sharedCalls atomic.Int64
	// The shards draw on one budget, because a single path may have most of the entries.
	shards [shardCount]shard
}

// NewStore returns an empty store.
func NewStore() *Store {
	s := &Store{seed: maphash.MakeSeed(), bytes: new(atomic.Int64)}
	runtime.AddCleanup(s, func(bytes *atomic.Int64) { memory.Release(memory.Cache, int(bytes.Load())) }, s.bytes)
	for i := range s.shards {
		s.shards[i].bytes = s.bytes
		s.shards[i].publish()
	}
	return s
}

// location is what a write makes out of date. Hashes will do: a collision only evicts too much.
type location struct {
	path, authority uint64
	destination     netip.AddrPort
}

// overlaps allows for a Service that is called by two names, and for a host that has two addresses.
func (l location) overlaps(other location) bool {
	return l.destination == other.destination || l.authority == other.authority
}

func (s *Store) locate(x protocol.Exchange, r *protocol.Request) location {
	b := newKeyBuilder()
	defer keyBuilders.Put(b)
	b.addLower(r.Authority)
	authority := maphash.Bytes(s.seed, b.bytes)
	// Grow the buffer to hold the whole path, so that normalising it allocates nothing.
	b.bytes = append(append(b.bytes[:0], r.Target...), '/')
	return location{maphash.Bytes(s.seed, match.Path(b.bytes[:0], r.Target)), authority, x.Info().Destination}
}

func (s *Store) shardOf(at location) *shard { return &s.shards[at.path%shardCount] }

// trim drops what has expired, and then the least recently used until the store is within its bound.
func (s *Store) trim(now time.Duration) {
	for i := range s.shards {
		if time.Duration(s.shards[i].nextExpiry.Load()) <= now {
			s.shards[i].dropExpired(now)
		}
	}
	for s.bytes.Load() > int64(MaxStored()) {
		var oldest *shard
		since := int64(uptime.Never)
		for i := range s.shards {
			if used := s.shards[i].idleSince.Load(); used < since {
				oldest, since = &s.shards[i], used
			}
		}
		if oldest == nil {
			return
		}
		oldest.dropLeastRecent()
	}
}
