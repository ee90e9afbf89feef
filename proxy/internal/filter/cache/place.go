package cache

import "container/list"

// place is a location that has entries, or reads under way.
type place struct {
	at      location
	entries list.List
	readers int
	writes  uint64
	// next has the same path on another target.
	next *place
}

// read is a call under way whose response is worth sharing only until its place is written to.
type read struct {
	place  *place
	writes uint64
}

func (r read) current() bool { return r.place.writes == r.writes }

func (s *shard) beginRead(at location) read {
	first := s.places.get(at.path)
	p := first
	for p != nil && p.at != at {
		p = p.next
	}
	if p == nil {
		p = &place{at: at, next: first}
		s.places.set(at.path, p)
	}
	p.readers++
	return read{p, p.writes}
}

func (s *shard) endRead(r read) {
	r.place.readers--
	s.vacate(r.place)
}

// vacate forgets a place that nothing needs.
func (s *shard) vacate(p *place) {
	if p.readers > 0 || p.entries.Len() > 0 {
		return
	}
	switch before := s.places.get(p.at.path); {
	case before != p:
		for before.next != p {
			before = before.next
		}
		before.next = p.next
	case p.next != nil:
		s.places.set(p.at.path, p.next)
	default:
		s.places.delete(p.at.path)
	}
}

func (s *shard) evict(at location) {
	s.mu.Lock()
	defer s.unlock()
	for p := s.places.get(at.path); p != nil; p = p.next {
		if !p.at.overlaps(at) {
			continue
		}
		p.writes++
		for p.entries.Len() > 0 {
			s.remove(p.entries.Front().Value.(*entry))
		}
	}
}
