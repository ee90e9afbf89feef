package ratelimit

import (
	"runtime"
	"sync/atomic"
	"time"
)

// Bounds on the keys that are remembered. At either, a new key takes the account of the key that has least to lose.
const (
	MaxKeysPerLimit   = 16_384
	MaxKeysPerSidecar = 65_536
	// MinKeysPerLimit are outside the sidecar's bound, so that a flood on some limits leaves the others room.
	MinKeysPerLimit = 256
)

const (
	keyShards = 16
	// A search for an account to take compares enoughLooks of them, and gives up if mostLooks find none that may go.
	enoughLooks, mostLooks = 8, 64
)

var keysInSidecar atomic.Int64

// keys holds one shard's accounts.
type keys struct {
	byKey map[uint64]*account
	ring  []*account
	hand  int
	// counted is the whole limit's part of keysInSidecar.
	counted *atomic.Int64
}

func newKeyedShards() []shard {
	shards, counted := make([]shard, keyShards), new(atomic.Int64)
	for i := range shards {
		shards[i].keys = &keys{byKey: map[uint64]*account{}, counted: counted}
	}
	// Calls under way may add keys to a limit that an edit has dropped, so only the collector knows when its room is free.
	runtime.AddCleanup(&shards[0], func(counted *atomic.Int64) { keysInSidecar.Add(-counted.Load()) }, counted)
	return shards
}

// find returns a key's account, or nil if it has none and none can be spared.
func (k *keys) find(rule *Rule, key uint64, now time.Duration) *account {
	if a := k.byKey[key]; a != nil {
		a.hot = a.hot && a.RestsAt(rule) > now
		return a
	}
	a, atRest := k.spare(rule, now)
	switch {
	case !atRest && k.mayGrow():
		a = new(account)
		k.ring = append(k.ring, a)
	case a == nil:
		return nil
	default:
		delete(k.byKey, a.key)
	}
	*a = account{Gate: NewGate(rule, now), key: key}
	k.byKey[key] = a
	return a
}

// spare returns an account that is at rest, or else one that is nearest to it. Forgetting that forgives its key
// a call or so, where sharing the common account would refuse new keys for a flood that is not theirs.
// It never returns one that is hot or has calls under way.
func (k *keys) spare(rule *Rule, now time.Duration) (best *account, atRest bool) {
	soonest, compared := time.Duration(0), 0
	for range min(mostLooks, len(k.ring)) {
		if k.hand++; k.hand >= len(k.ring) {
			k.hand = 0
		}
		a := k.ring[k.hand]
		restsAt := a.RestsAt(rule)
		switch {
		case a.Held() > 0:
			continue
		case restsAt <= now:
			return a, true
		case a.hot:
			continue
		case best == nil || restsAt < soonest:
			best, soonest = a, restsAt
		}
		if compared++; compared == enoughLooks {
			break
		}
	}
	return best, false
}

func (k *keys) mayGrow() bool {
	switch {
	case len(k.ring) < MinKeysPerLimit/keyShards:
		return true
	case len(k.ring) >= MaxKeysPerLimit/keyShards:
		return false
	case keysInSidecar.Add(1) > MaxKeysPerSidecar:
		keysInSidecar.Add(-1)
		return false
	}
	k.counted.Add(1)
	return true
}
