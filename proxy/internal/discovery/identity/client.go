package identity

import (
	"container/list"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/filter"
	"github.com/fusebox-operator/fusebox/proxy/internal/uptime"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// Need is how much a rule depends on knowing the caller, and so how long a new address's calls wait for that.
type Need uint8

const (
	// Nothing never waits.
	Nothing Need = iota
	// Hint waits briefly for the operator's answer.
	Hint
	// Answer waits longer for it.
	Answer
	// Name waits as long for the caller to be known, since a new pod's address reaches the API after its containers start.
	Name
)

// Both count from the address's first connection, so a client that is no pod is not held up again and again.
const (
	briefWait = 100 * time.Millisecond
	longWait  = 2 * time.Second
)

// Client is one address that calls this pod. It is safe for concurrent use.
type Client struct {
	// book is nil for a client that nobody will identify.
	book  *Cache
	known atomic.Pointer[knowledge]

	// Guarded by the book's lock.
	users    int
	lastUsed time.Duration
	// doubted is when the feed stopped vouching for the identity, or uptime.Never while it does.
	doubted time.Duration
	// place is where the client is in idleIn, while it has no connection.
	place  *list.Element
	idleIn *list.List
}

// knowledge never changes: it is replaced, and then outdated is closed.
type knowledge struct {
	origin   *filter.Origin
	answered bool
	// awaitedFrom is when calls began to wait for it, or notAwaited.
	awaitedFrom time.Duration
	outdated    chan struct{}
}

const notAwaited = -longWait

// Unknown returns a client that stays unknown, and for which nothing waits.
func Unknown(ip netip.Addr) *Client {
	c := new(Client)
	c.learn(knowledge{origin: filter.NewOrigin(ip, spec.Caller{}), awaitedFrom: notAwaited})
	return c
}

// Origin returns who the client is, having waited as need says if that is not known yet.
func (c *Client) Origin(need Need) *filter.Origin {
	for {
		k := c.known.Load()
		if need == Nothing || k.named() || k.awaitedFrom == notAwaited || need != Name && (k.answered || c.book.down.Load()) {
			return k.origin
		}
		wait := longWait
		if need == Hint {
			wait = briefWait
		}
		if wait += k.awaitedFrom - uptime.Now(); wait <= 0 {
			return k.origin
		}
		select {
		case <-k.outdated:
		case <-time.After(wait):
		}
	}
}

// Close ends one connection's use of c.
func (c *Client) Close() {
	if c.book != nil {
		c.book.release(c)
	}
}

func (c *Client) learn(k knowledge) {
	k.outdated = make(chan struct{})
	if before := c.known.Swap(&k); before != nil {
		close(before.outdated)
	}
}

func (k *knowledge) named() bool { return len(k.origin.Name) > 0 }
