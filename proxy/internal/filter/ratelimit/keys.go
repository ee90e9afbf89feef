package ratelimit

import (
	"runtime"
	"sync/atomic"
	"time"
)

// Bounds on the keys that are remembered. At either, a new key evicts the key that is nearest to idle.
const (
	maxKeysPerLimit   = 16_384
	maxKeysPerSidecar = 65_536
	// minKeysPerLimit are outside the sidecar's bound, so that a flood on some limits leaves the others room.
	minKeysPerLimit = 256
)

const (
	keyShards = 16
	// A search for a key to evict compares evictionSample of them, and gives up if maxEvictionScan find none that may go.
	evictionSample, maxEvictionScan = 8, 64
)

var keysInSidecar atomic.Int64

// keyTable holds the state of one shard's keys.
type keyTable struct {
	byKey map[uint64]*keyState
	ring  []*keyState
	hand  int
	// counted is the whole limit's part of keysInSidecar.
	counted *atomic.Int64
}

func newKeyedShards() []shard {
	shards, counted := make([]shard, keyShards), new(atomic.Int64)
	for i := range shards {
		shards[i].keys = &keyTable{byKey: map[uint64]*keyState{}, counted: counted}
	}
	// Calls in flight may add keys to a limit that an edit has dropped, so only the collector knows when its keys are gone.
	runtime.AddCleanup(&shards[0], func(counted *atomic.Int64) { keysInSidecar.Add(-counted.Load()) }, counted)
	return shards
}

// find returns a key's state, or nil if it has none and no other key can be evicted.
func (k *keyTable) find(p *params, key uint64, now time.Duration) *keyState {
	if ks := k.byKey[key]; ks != nil {
		ks.throttled = ks.throttled && ks.idleAt(p) > now
		return ks
	}
	ks, idle := k.evictionCandidate(p, now)
	switch {
	case !idle && k.mayGrow():
		ks = new(keyState)
		k.ring = append(k.ring, ks)
	case ks == nil:
		return nil
	default:
		delete(k.byKey, ks.key)
	}
	*ks = keyState{gate: newGate(p, now), key: key}
	k.byKey[key] = ks
	return ks
}

// evictionCandidate returns a key that is idle, or else the one that is nearest to it. Evicting that forgives its key
// a call or so, whereas sharing the common state would refuse new keys for a flood that is not theirs.
// It never returns a key that is throttled or has calls in flight.
func (k *keyTable) evictionCandidate(p *params, now time.Duration) (best *keyState, idle bool) {
	soonest, compared := time.Duration(0), 0
	for range min(maxEvictionScan, len(k.ring)) {
		if k.hand++; k.hand >= len(k.ring) {
			k.hand = 0
		}
		ks := k.ring[k.hand]
		idleAt := ks.idleAt(p)
		switch {
		case ks.held > 0:
			continue
		case idleAt <= now:
			return ks, true
		case ks.throttled:
			continue
		case best == nil || idleAt < soonest:
			best, soonest = ks, idleAt
		}
		if compared++; compared == evictionSample {
			break
		}
	}
	return best, false
}

func (k *keyTable) mayGrow() bool {
	switch {
	case len(k.ring) < minKeysPerLimit/keyShards:
		return true
	case len(k.ring) >= maxKeysPerLimit/keyShards:
		return false
	case keysInSidecar.Add(1) > maxKeysPerSidecar:
		keysInSidecar.Add(-1)
		return false
	}
	k.counted.Add(1)
	return true
}
