package ratelimit

import (
	"sync"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/uptime"
)

// shard is the state under one lock.
type shard struct {
	mu   sync.Mutex
	rule Rule
	// common serves all calls if there are no keys, and otherwise those that keys has no room for.
	common account
	keys   *keys
	// demand is set for a shared limit, and watched for whileBusy.
	demand  *demand
	watched *watched
}

// account is the gate of one key.
type account struct {
	Gate
	key uint64
	// hot is set from a refusal until the gate is at rest again.
	hot bool
}

func (s *shard) init(rule Rule, now time.Duration) {
	s.rule, s.common.Gate = rule, NewGate(&rule, now)
}

func (s *shard) retune(rule Rule, topUp bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if rule == s.rule {
		return
	}
	now := uptime.Now()
	s.common.SetRule(&s.rule, &rule, now, topUp)
	if s.keys != nil {
		for _, a := range s.keys.ring {
			a.SetRule(&s.rule, &rule, now, topUp)
		}
	}
	s.rule = rule
}

// account returns a key's account, which is the key's own only while the shard is locked or something is held in it.
func (s *shard) account(key uint64, now time.Duration) *account {
	if s.keys != nil {
		if a := s.keys.find(&s.rule, key, now); a != nil {
			return a
		}
	}
	return &s.common
}
