package cache

import "container/list"

// resource is a location that has entries, or reads in flight.
type resource struct {
	at      location
	entries list.List
	readers int
	writes  uint64
	// next has the same path on another target.
	next *resource
}

// pendingRead is a call in flight whose response may be shared only until its resource is written to.
type pendingRead struct {
	resource *resource
	writes   uint64
}

func (r pendingRead) isCurrent() bool { return r.resource.writes == r.writes }

func (s *shard) beginRead(at location) pendingRead {
	first := s.resources.get(at.path)
	res := first
	for res != nil && res.at != at {
		res = res.next
	}
	if res == nil {
		res = &resource{at: at, next: first}
		s.resources.set(at.path, res)
	}
	res.readers++
	return pendingRead{res, res.writes}
}

func (s *shard) endRead(r pendingRead) {
	r.resource.readers--
	s.dropIfUnused(r.resource)
}

// dropIfUnused removes a resource that has no entry and no reader.
func (s *shard) dropIfUnused(res *resource) {
	if res.readers > 0 || res.entries.Len() > 0 {
		return
	}
	switch before := s.resources.get(res.at.path); {
	case before != res:
		for before.next != res {
			before = before.next
		}
		before.next = res.next
	case res.next != nil:
		s.resources.set(res.at.path, res.next)
	default:
		s.resources.delete(res.at.path)
	}
}

func (s *shard) evict(at location) {
	s.mu.Lock()
	defer s.unlock()
	for res := s.resources.get(at.path); res != nil; res = res.next {
		if !res.at.overlaps(at) {
			continue
		}
		res.writes++
		for res.entries.Len() > 0 {
			s.remove(res.entries.Front().Value.(*entry))
		}
	}
}
