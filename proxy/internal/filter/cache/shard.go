package cache

import (
	"container/heap"
	"container/list"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/memory"
	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/internal/uptime"
)

// shard is the part of a Store for some paths. Methods that do not take mu need it held.
type shard struct {
	mu          sync.Mutex
	entries     shrinkingMap[Key, *entry]
	resources   shrinkingMap[uint64, *resource]
	responses   shrinkingMap[*protocol.Response, *storedResponse]
	sharedCalls shrinkingMap[sharedCallKey, *sharedCall]
	lru         list.List
	byExpiry    expiryHeap

	bytes *atomic.Int64
	// These let the Store choose a shard to trim without locking any.
	idleSince, nextExpiry atomic.Int64
}

// entry is a stored response under one key.
type entry struct {
	key, variant                 Key
	stored                       *storedResponse
	resource                     *resource
	requestedAt, usedAt, expires time.Duration
	inLRU, inResource            *list.Element
	heapIndex                    int
}

// entryCost covers an entry, a resource of its own, and their slots in half-empty maps.
const entryCost = 640

func (s *shard) count(n int64) {
	s.bytes.Add(n)
	memory.Add(memory.Cache, int(n))
}

func (s *shard) unlock() {
	s.publish()
	s.mu.Unlock()
}

func (s *shard) publish() {
	idleSince, nextExpiry := uptime.Never, uptime.Never
	if oldest := s.lru.Back(); oldest != nil {
		idleSince, nextExpiry = oldest.Value.(*entry).usedAt, s.byExpiry[0].expires
	}
	s.idleSince.Store(int64(idleSince))
	s.nextExpiry.Store(int64(nextExpiry))
}

func (s *shard) touch(e *entry, now time.Duration) {
	e.usedAt = now
	s.lru.MoveToFront(e.inLRU)
}

// add replaces the entry with the same key, unless that one answers a later request.
func (s *shard) add(fresh entry, now time.Duration) {
	old := s.entries.get(fresh.key)
	if old != nil && now < old.expires && (old.stored == fresh.stored || old.requestedAt > fresh.requestedAt) {
		s.touch(old, now)
		return
	}
	e := new(fresh)
	s.retain(e.stored)
	e.usedAt, e.inLRU, e.inResource = now, s.lru.PushFront(e), e.resource.entries.PushFront(e)
	heap.Push(&s.byExpiry, e)
	if old != nil {
		s.remove(old)
	}
	s.entries.set(e.key, e)
	s.count(entryCost)
}

func (s *shard) remove(e *entry) {
	s.entries.delete(e.key)
	s.lru.Remove(e.inLRU)
	heap.Remove(&s.byExpiry, e.heapIndex)
	e.resource.entries.Remove(e.inResource)
	s.dropIfUnused(e.resource)
	s.release(e.stored)
	s.count(-entryCost)
}

func (s *shard) dropExpired(now time.Duration) {
	s.mu.Lock()
	defer s.unlock()
	for len(s.byExpiry) > 0 && s.byExpiry[0].expires <= now {
		s.remove(s.byExpiry[0])
	}
}

func (s *shard) dropLeastRecent() {
	s.mu.Lock()
	defer s.unlock()
	if oldest := s.lru.Back(); oldest != nil {
		s.remove(oldest.Value.(*entry))
	}
}
