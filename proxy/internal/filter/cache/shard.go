package cache

import (
	"container/heap"
	"container/list"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/internal/uptime"
)

// shard is the part of a Store for some paths. Methods that do not take mu need it held.
type shard struct {
	mu      sync.Mutex
	entries table[Key, *entry]
	places  table[uint64, *place]
	replies table[*protocol.Response, *reply]
	flights table[flightKey, *flight]
	byUse   list.List
	byDeath deaths

	bytes *atomic.Int64
	// These let the Store choose a shard to trim without locking any.
	idleSince, nextExpiry atomic.Int64
}

// entry is a reply under one key.
type entry struct {
	key, variant         Key
	reply                *reply
	place                *place
	asked, used, expires time.Duration
	inUse, inPlace       *list.Element
	inDeaths             int
}

// entryCost covers an entry, a place of its own, and their slots in half-empty tables.
const entryCost = 640

func (s *shard) unlock() {
	s.publish()
	s.mu.Unlock()
}

func (s *shard) publish() {
	idleSince, nextExpiry := uptime.Never, uptime.Never
	if idlest := s.byUse.Back(); idlest != nil {
		idleSince, nextExpiry = idlest.Value.(*entry).used, s.byDeath[0].expires
	}
	s.idleSince.Store(int64(idleSince))
	s.nextExpiry.Store(int64(nextExpiry))
}

func (s *shard) touch(e *entry, now time.Duration) {
	e.used = now
	s.byUse.MoveToFront(e.inUse)
}

// add replaces the entry with the same key, unless that one answers a later request.
func (s *shard) add(fresh entry, now time.Duration) {
	old := s.entries.get(fresh.key)
	if old != nil && now < old.expires && (old.reply == fresh.reply || old.asked > fresh.asked) {
		s.touch(old, now)
		return
	}
	e := new(fresh)
	s.hold(e.reply)
	e.used, e.inUse, e.inPlace = now, s.byUse.PushFront(e), e.place.entries.PushFront(e)
	heap.Push(&s.byDeath, e)
	if old != nil {
		s.remove(old)
	}
	s.entries.set(e.key, e)
	s.bytes.Add(entryCost)
}

func (s *shard) remove(e *entry) {
	s.entries.delete(e.key)
	s.byUse.Remove(e.inUse)
	heap.Remove(&s.byDeath, e.inDeaths)
	e.place.entries.Remove(e.inPlace)
	s.vacate(e.place)
	s.release(e.reply)
	s.bytes.Add(-entryCost)
}

func (s *shard) dropExpired(now time.Duration) {
	s.mu.Lock()
	defer s.unlock()
	for len(s.byDeath) > 0 && s.byDeath[0].expires <= now {
		s.remove(s.byDeath[0])
	}
}

func (s *shard) dropIdlest() {
	s.mu.Lock()
	defer s.unlock()
	if idlest := s.byUse.Back(); idlest != nil {
		s.remove(idlest.Value.(*entry))
	}
}
