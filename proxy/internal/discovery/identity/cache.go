// Package identity knows which pod each client address belongs to. Only the operator says so, never a header.
//
// Opening and closing a connection take the Cache's lock. A call takes none: it loads its origin from an atomic pointer.
// Nothing here is saved, because an address may have changed hands by the time that a sidecar restarts.
package identity

import (
	"container/list"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/filter"
	"github.com/fusebox-operator/fusebox/proxy/internal/uptime"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

const (
	// handOver is how long an address must have had no connection before it is taken to be another pod's, perhaps.
	handOver = 30 * time.Second
	// keepIdle is how long the operator is asked to follow an address with no connection.
	keepIdle = 10 * time.Minute
)

// Cache is the addresses that have lately called this pod, up to spec.MaxIdentified. It is safe for concurrent use.
type Cache struct {
	changed chan struct{}
	down    atomic.Bool

	mu      sync.Mutex
	clients map[netip.Addr]*Client
	// Those with no connection, the longest idle first. Strangers make way first, so a scan pushes out no pod.
	idleStrangers, idleNamed list.List
	// What the operator has yet to be told.
	forget, identify map[netip.Addr]struct{}
}

// NewCache returns an empty book.
func NewCache() *Cache {
	return &Cache{
		changed: make(chan struct{}, 1), clients: map[netip.Addr]*Client{},
		forget: map[netip.Addr]struct{}{}, identify: map[netip.Addr]struct{}{},
	}
}

// Open returns the client of a new connection. Its Close must follow.
func (b *Cache) Open(ip netip.Addr) *Client {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := uptime.Now()
	c := b.clients[ip]
	if c == nil {
		if len(b.clients) >= spec.MaxIdentified && !b.evictOne() {
			return Unknown(ip)
		}
		c = Unknown(ip)
		c.book, c.lastUsed, c.doubted = b, now, uptime.Never
		b.clients[ip], b.identify[ip] = c, struct{}{}
		b.raise()
	}
	k, idle := *c.known.Load(), c.users == 0
	if idle && max(c.lastUsed, c.doubted) < now-handOver {
		k = knowledge{origin: filter.NewOrigin(ip, spec.Caller{}), awaitedFrom: notAwaited}
	}
	if !k.named() && (k.awaitedFrom == notAwaited || idle && now-c.lastUsed > handOver) {
		k.awaitedFrom = now
		c.learn(k)
	}
	c.users++
	c.leaveIdle()
	return c
}

func (b *Cache) release(c *Client) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if c.users--; c.users > 0 {
		return
	}
	if c.lastUsed, c.idleIn = uptime.Now(), &b.idleStrangers; c.known.Load().named() {
		c.idleIn = &b.idleNamed
	}
	c.place = c.idleIn.PushBack(c)
}

func (c *Client) leaveIdle() {
	if c.place != nil {
		c.idleIn.Remove(c.place)
		c.place = nil
	}
}

func (b *Cache) evictOne() bool {
	for _, idle := range []*list.List{&b.idleStrangers, &b.idleNamed} {
		if idle.Len() > 0 {
			b.drop(idle.Front().Value.(*Client))
			return true
		}
	}
	return false
}

// Expire drops the addresses that have long had no connection.
func (b *Cache) Expire() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, idle := range []*list.List{&b.idleStrangers, &b.idleNamed} {
		for idle.Len() > 0 && uptime.Now()-idle.Front().Value.(*Client).lastUsed > keepIdle {
			b.drop(idle.Front().Value.(*Client))
		}
	}
}

func (b *Cache) drop(c *Client) {
	ip := c.known.Load().origin.IP
	c.leaveIdle()
	delete(b.clients, ip)
	if _, untold := b.identify[ip]; !untold {
		b.forget[ip] = struct{}{}
		b.raise()
	}
	delete(b.identify, ip)
}
