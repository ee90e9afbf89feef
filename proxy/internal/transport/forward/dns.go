package forward

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/internal/uptime"
)

const (
	// maxNames bounds the cache, and with it the lookups in flight. A new name pushes out any that is not being looked up.
	maxNames = 1024
	// maxAddresses bounds what is kept of one answer.
	maxAddresses = 64

	// freshFor is how long an answer is used without asking again. The resolver does not tell a record's own lifetime.
	freshFor      = 5 * time.Second
	lookupTimeout = 30 * time.Second
	// A name that was used within inUseFor keeps its last answer if DNS fails or takes over staleAfter,
	// since the client's own open connections would not have needed DNS at all.
	inUseFor   = 30 * time.Second
	staleAfter = 250 * time.Millisecond
)

var (
	errTooManyLookups   = fmt.Errorf("%d names are waiting for DNS: check the cluster's DNS", maxNames)
	errResolverPanicked = errors.New("the resolver panicked")
)

// Resolver is the part of net.Resolver that DNSCache needs.
type Resolver interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}

// DNSCache resolves names and briefly remembers the answers. A failure is not remembered.
type DNSCache struct {
	ctx      context.Context
	resolver Resolver
	mu       sync.Mutex
	names    map[string]*dnsEntry
}

type dnsEntry struct {
	addresses             []netip.Addr
	err                   error
	asked, answered, used time.Duration
	next                  int
	// inFlight is closed when the lookup in flight ends, and is nil if there is none.
	inFlight chan struct{}
}

// NewDNSCache returns a cache whose lookups end with ctx.
func NewDNSCache(ctx context.Context, resolver Resolver) *DNSCache {
	return &DNSCache{ctx: ctx, resolver: resolver, names: map[string]*dnsEntry{}}
}

// Lookup returns at least one address, in the order in which to try them. wait is as protocol.Exchange's Wait.
func (c *DNSCache) Lookup(host string, wait func(ready <-chan struct{}, limit time.Duration) error) ([]netip.Addr, error) {
	if ip, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{ip.Unmap()}, nil
	}
	entry, ready, limit := c.refresh(strings.ToLower(host))
	if entry == nil {
		return nil, errTooManyLookups
	}
	if ready != nil {
		if err := wait(ready, limit); errors.Is(err, protocol.ErrCallerLeft) {
			return nil, err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(entry.addresses) == 0 {
		return nil, fmt.Errorf("the sidecar could not resolve %q (%w): check the name and its namespace", host, entry.err)
	}
	return entry.roundRobin(), nil
}

// refresh starts a lookup if one is due, and says what to wait for.
func (c *DNSCache) refresh(host string) (entry *dnsEntry, ready <-chan struct{}, limit time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if entry = c.names[host]; entry == nil {
		if !c.evict() {
			return nil, nil, 0
		}
		entry = &dnsEntry{}
		c.names[host] = entry
	}
	now := uptime.Now()
	if now-entry.used > inUseFor {
		entry.addresses = nil
	}
	entry.used = now
	if len(entry.addresses) > 0 && now-entry.answered < freshFor {
		return entry, nil, 0
	}
	if entry.inFlight == nil {
		entry.inFlight, entry.asked = make(chan struct{}), now
		go c.resolve(host, entry)
	}
	if len(entry.addresses) == 0 {
		return entry, entry.inFlight, protocol.Forever
	}
	return entry, entry.inFlight, max(0, entry.asked+staleAfter-now)
}

func (c *DNSCache) evict() bool {
	for host, entry := range c.names {
		if len(c.names) < maxNames {
			break
		}
		if entry.inFlight == nil {
			delete(c.names, host)
		}
	}
	return len(c.names) < maxNames
}

func (c *DNSCache) resolve(host string, entry *dnsEntry) {
	ctx, cancel := context.WithTimeout(c.ctx, lookupTimeout)
	defer cancel()
	found, err := c.lookUp(ctx, host)

	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil || notFound(err) {
		entry.addresses = nil
	}
	for _, ip := range found[:min(len(found), maxAddresses)] {
		entry.addresses = append(entry.addresses, ip.Unmap())
	}
	close(entry.inFlight)
	entry.err, entry.answered, entry.inFlight = err, uptime.Now(), nil
}

// lookUp turns a panic into a failed lookup. It runs on a goroutine of its own, where one would end the process.
func (c *DNSCache) lookUp(ctx context.Context, host string) (found []netip.Addr, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %v", errResolverPanicked, cause)
		}
	}()
	return c.resolver.LookupNetIP(ctx, "ip", host)
}

// roundRobin starts each caller at a different address, as DNS would have, but keeps to the family that the resolver put first.
func (e *dnsEntry) roundRobin() []netip.Addr {
	preferred := slices.IndexFunc(e.addresses, func(ip netip.Addr) bool { return ip.Is4() != e.addresses[0].Is4() })
	if preferred < 0 {
		preferred = len(e.addresses)
	}
	first := e.next % preferred
	e.next = first + 1
	return slices.Concat(e.addresses[first:preferred], e.addresses[:first], e.addresses[preferred:])
}
