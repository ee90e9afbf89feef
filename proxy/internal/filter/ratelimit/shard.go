package ratelimit

import (
	"sync"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/uptime"
)

// shard is the state under one lock.
type shard struct {
	mu     sync.Mutex
	params params
	// common serves all calls if there are no keys, and otherwise those whose key does not fit in keys.
	common keyState
	keys   *keyTable
	// demand is set for a shared limit, and usage for whileBusy.
	demand *demand
	usage  *routeUsage
}

// keyState is the gate of one key.
type keyState struct {
	gate
	key uint64
	// throttled is set from a refusal until the gate is idle again.
	throttled bool
}

func (s *shard) init(p params, now time.Duration) {
	s.params, s.common.gate = p, newGate(&p, now)
}

func (s *shard) reconfigure(p params, topUp bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if p == s.params {
		return
	}
	now := uptime.Now()
	s.common.setParams(&s.params, &p, now, topUp)
	if s.keys != nil {
		for _, ks := range s.keys.ring {
			ks.setParams(&s.params, &p, now, topUp)
		}
	}
	s.params = p
}

// stateFor returns a key's state, which is the key's own only while the shard is locked or something is held in it.
func (s *shard) stateFor(key uint64, now time.Duration) *keyState {
	if s.keys != nil {
		if ks := s.keys.find(&s.params, key, now); ks != nil {
			return ks
		}
	}
	return &s.common
}
