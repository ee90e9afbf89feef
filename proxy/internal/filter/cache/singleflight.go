package cache

import (
	"sync/atomic"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
)

const (
	// maxSharedCalls bounds a sidecar's coalesced calls, and maxFollowers the callers who wait on one.
	// A call past either goes on alone.
	maxSharedCalls = 1024
	maxFollowers   = 1024
	// joinWindow is how long a call takes followers, so that one that hangs cannot hold up its key for ever.
	joinWindow = 10 * time.Second
	// bodyTimeout is how long after the head followers wait for the body, which may be an endless stream.
	bodyTimeout = time.Second
)

type sharedCallKey struct {
	filter *coalesce
	key    Key
}

// sharedCall is a leader's call, on which followers wait. It is the leader's filter.Waiters.
type sharedCall struct {
	store     *Store
	key       sharedCallKey
	reading   pendingRead
	began     time.Duration
	followers atomic.Int32
	// bodyTimer belongs to the leader.
	bodyTimer *time.Timer

	// result may be read once done is closed.
	done   chan struct{}
	result *sharedResult
}

// sharedResult is what a shared call leaves its followers. With nothing set, each makes its own call.
type sharedResult struct {
	response *protocol.Response
	variant  Key
	// abandoned is set if the call ended through no fault of the target, so a follower should lead it again.
	abandoned bool
}

// joinOrLead returns the call to follow or to lead, or nil if a bound has been reached.
func (s *Store) joinOrLead(key sharedCallKey, at location, now time.Duration) (c *sharedCall, leads bool) {
	shard := s.shardOf(at)
	shard.mu.Lock()
	defer shard.mu.Unlock()
	if c = shard.sharedCalls.get(key); c != nil && c.reading.isCurrent() && now-c.began < joinWindow {
		if c.followers.Load() >= maxFollowers {
			return nil, false
		}
		c.followers.Add(1)
		return c, false
	}
	if s.sharedCalls.Add(1) > maxSharedCalls {
		s.sharedCalls.Add(-1)
		return nil, false
	}
	c = &sharedCall{store: s, key: key, reading: shard.beginRead(at), began: now, done: make(chan struct{})}
	shard.sharedCalls.set(key, c)
	return c, true
}

// finish releases the followers. Only its first call counts.
func (c *sharedCall) finish(result sharedResult) {
	shard := c.store.shardOf(c.reading.resource.at)
	shard.mu.Lock()
	defer shard.mu.Unlock()
	if c.result != nil {
		return
	}
	c.result = &result
	if shard.sharedCalls.get(c.key) == c {
		shard.sharedCalls.delete(c.key)
	}
	shard.endRead(c.reading)
	c.store.sharedCalls.Add(-1)
	close(c.done)
}

func (c *sharedCall) Waiting() bool { return c.followers.Load() > 0 }

func (c *sharedCall) Answered(keeping bool) {
	if !keeping {
		c.finish(sharedResult{})
		return
	}
	c.bodyTimer = time.AfterFunc(bodyTimeout, func() { c.finish(sharedResult{}) })
}
