package breaker

import (
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// Bounds on keyed circuits. At either, a new key takes over an idle circuit, or else shares the overflow.
const (
	MaxKeysPerRoute   = 4096
	MaxKeysPerSidecar = 16_384
	// evictionLooks bounds the work of finding an idle one.
	evictionLooks = 32
)

var keysInSidecar atomic.Int32

// keys holds a family's keyed circuits, and evicts by the clock algorithm.
type keys struct {
	mu       sync.Mutex
	rules    spec.Breaker
	byHash   map[spec.KeyHash]*circuit
	ring     []*circuit
	hand     int
	overflow *circuit
	retired  bool
}

// acquire returns a key's circuit, which is not evicted until the caller takes one from its users.
func (k *keys) acquire(family *RouteBreakers, hash spec.KeyHash) *circuit {
	k.mu.Lock()
	defer k.mu.Unlock()
	c := k.byHash[hash]
	switch {
	case c != nil:
		c.recent = true
	case k.retired:
		c = family.keyless
	default:
		c = k.place(family, hash)
	}
	c.users.Add(1)
	return c
}

// find is acquire for a key that has a circuit already. For any other it returns nil.
func (k *keys) find(hash spec.KeyHash) *circuit {
	k.mu.Lock()
	defer k.mu.Unlock()
	c := k.byHash[hash]
	if c != nil {
		c.users.Add(1)
	}
	return c
}

func (k *keys) place(family *RouteBreakers, hash spec.KeyHash) *circuit {
	c := k.add(family, hash)
	if c == nil {
		c = k.evict(hash)
	}
	if c != nil {
		k.byHash[hash] = c
		return c
	}
	if k.overflow == nil {
		k.overflow = newCircuit(family, overflow, k.rules)
	}
	return k.overflow
}

func (k *keys) add(family *RouteBreakers, hash spec.KeyHash) *circuit {
	if len(k.ring) >= MaxKeysPerRoute {
		return nil
	}
	if keysInSidecar.Add(1) > MaxKeysPerSidecar {
		keysInSidecar.Add(-1)
		return nil
	}
	if k.byHash == nil {
		k.byHash = map[spec.KeyHash]*circuit{}
	}
	c := newCircuit(family, keyed, k.rules)
	c.hash = hash
	k.ring = append(k.ring, c)
	return c
}

// evict spares a circuit that has been used since the hand last passed it, unless it finds no other.
func (k *keys) evict(hash spec.KeyHash) *circuit {
	for look := range min(evictionLooks, 2*len(k.ring)) {
		c := k.ring[k.hand]
		k.hand = (k.hand + 1) % len(k.ring)
		spared := c.recent && look < evictionLooks/2
		c.recent = false
		if before := c.hash; !spared && c.users.Load() == 0 && c.recycle(hash) {
			delete(k.byHash, before)
			return c
		}
	}
	return nil
}

func (k *keys) setRules(rules spec.Breaker) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !reflect.DeepEqual(rules.Key, k.rules.Key) {
		k.clear()
	}
	k.rules = rules
	k.each(func(c *circuit) { c.setRules(rules) })
}

func (k *keys) retire() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.retired = true
	k.clear()
}

func (k *keys) clear() {
	k.each((*circuit).retire)
	keysInSidecar.Add(-int32(len(k.ring)))
	k.byHash, k.ring, k.hand, k.overflow = nil, nil, 0, nil
}

func (k *keys) each(do func(*circuit)) {
	for _, c := range k.ring {
		do(c)
	}
	if k.overflow != nil {
		do(k.overflow)
	}
}
