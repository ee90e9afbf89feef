package entrance

import (
	"slices"
	"sync"
)

// A registry holds up to shards × shardSize IDs. A call has one to five.
const (
	shards    = 256
	shardSize = 64
)

type shard struct {
	mu sync.Mutex
	// entries keeps its capacity, so it allocates only on reaching a new peak.
	entries []entry
	// overflowed counts the IDs that found it full.
	overflowed int
}

// entry stands for all the calls that have one ID and one label, so a trace's fan-out or a constant ID takes few.
type entry struct {
	key, labelHash uint64
	calls          int
	label          label
}

func (s *shard) index(key, labelHash uint64) int {
	for i := range s.entries {
		if e := &s.entries[i]; e.key == key && e.labelHash == labelHash {
			return i
		}
	}
	return -1
}

func (s *shard) add(key, labelHash uint64, l *label) (added bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch i := s.index(key, labelHash); {
	case i >= 0:
		s.entries[i].calls++
	case len(s.entries) < shardSize:
		s.entries = append(s.entries, entry{key, labelHash, 1, *l})
	default:
		s.overflowed++
		return false
	}
	return true
}

func (s *shard) remove(key, labelHash uint64, overflowed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if overflowed {
		s.overflowed--
		return
	}
	i, last := s.index(key, labelHash), len(s.entries)-1
	if s.entries[i].calls--; s.entries[i].calls == 0 {
		s.entries[i] = s.entries[last]
		s.entries = slices.Delete(s.entries, last, last+1)
	}
}

// find returns the prefix common to the calls that have an ID, or nothing.
func (s *shard) find(key uint64, n *names) (name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.overflowed > 0 {
		return "" // The call that was left out may be the one.
	}
	for i := range s.entries {
		switch e := &s.entries[i]; {
		case e.key != key:
		case name == "":
			name = n.nameOf(&e.label)
		default:
			name = commonPrefix(name, n.nameOf(&e.label))
		}
	}
	return name
}
