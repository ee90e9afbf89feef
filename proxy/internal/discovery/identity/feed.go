package identity

import (
	"maps"
	"net/netip"
	"slices"

	"github.com/fusebox-operator/fusebox/proxy/internal/filter"
	"github.com/fusebox-operator/fusebox/proxy/internal/uptime"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// Changed signals that Changes has something to return.
func (b *Cache) Changed() <-chan struct{} { return b.changed }

func (b *Cache) raise() {
	select {
	case b.changed <- struct{}{}:
	default:
	}
}

// Changes returns what the operator has yet to be told on this stream. An address in both is to be forgotten first.
func (b *Cache) Changes() (forget, identify []netip.Addr) {
	b.mu.Lock()
	defer b.mu.Unlock()
	defer clear(b.forget)
	defer clear(b.identify)
	return slices.Collect(maps.Keys(b.forget)), slices.Collect(maps.Keys(b.identify))
}

// Identify takes the operator's word on whose the addresses now are. It holds for open connections too.
func (b *Cache) Identify(identities []spec.Identity) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, identity := range identities {
		c := b.clients[identity.IP]
		if c == nil {
			continue
		}
		k := knowledge{origin: filter.NewOrigin(identity.IP, identity.Caller), answered: true, awaitedFrom: c.known.Load().awaitedFrom}
		if k.named() {
			k.awaitedFrom = notAwaited // Should it turn unknown, the next connection may be a new pod's, and waits afresh.
		}
		c.doubted = uptime.Never
		c.learn(k)
	}
}

// SetConnected says whether the feed is up. Each stream is asked about every address again.
func (b *Cache) SetConnected(connected bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.down.Store(!connected)
	clear(b.forget)
	now := uptime.Now()
	for ip, c := range b.clients {
		b.identify[ip] = struct{}{}
		if !connected {
			c.doubted = min(c.doubted, now)
		}
	}
	b.raise()
}

// AskAgain treats each unknown address as a new one. The operator names callers only to a pod under a Server policy,
// so when the first arrives the calls on open connections must wait for their names, and not be denied.
func (b *Cache) AskAgain() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for ip, c := range b.clients {
		k := c.known.Load()
		if k.named() {
			continue
		}
		c.learn(knowledge{origin: k.origin, awaitedFrom: uptime.Now()})
		if _, untold := b.identify[ip]; !untold {
			b.forget[ip], b.identify[ip] = struct{}{}, struct{}{}
		}
	}
	b.raise()
}
