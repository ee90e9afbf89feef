package cache

import (
	"sync/atomic"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
)

const (
	// MaxFlights bounds a sidecar's coalesced calls, and MaxFollowers the callers who wait on one.
	// A call past either goes on alone.
	MaxFlights   = 1024
	MaxFollowers = 1024
	// JoinFor is how long a call takes followers, so that one that hangs cannot hold up its key for ever.
	JoinFor = 10 * time.Second
	// BodyWithin is how long after the head followers wait for the body, which may be an endless stream.
	BodyWithin = time.Second
)

type flightKey struct {
	stage *coalesce
	key   Key
}

// flight is a call that others may wait on. It is the leader's filter.Audience.
type flight struct {
	store     *Store
	key       flightKey
	reading   read
	began     time.Duration
	followers atomic.Int32
	// bodyDue belongs to the leader.
	bodyDue *time.Timer

	// landing may be read once landed is closed.
	landed  chan struct{}
	landing *landing
}

// landing is what a flight leaves its followers. With nothing set, they call for themselves.
type landing struct {
	response *protocol.Response
	variant  Key
	// deserted is a call that came to nothing through no fault of the upstream, so another should lead it.
	deserted bool
}

// board returns the flight to follow or to lead, or nil if there is no room.
func (s *Store) board(key flightKey, at location, now time.Duration) (f *flight, leads bool) {
	shard := s.shardOf(at)
	shard.mu.Lock()
	defer shard.mu.Unlock()
	if f = shard.flights.get(key); f != nil && f.reading.current() && now-f.began < JoinFor {
		if f.followers.Load() >= MaxFollowers {
			return nil, false
		}
		f.followers.Add(1)
		return f, false
	}
	if s.flights.Add(1) > MaxFlights {
		s.flights.Add(-1)
		return nil, false
	}
	f = &flight{store: s, key: key, reading: shard.beginRead(at), began: now, landed: make(chan struct{})}
	shard.flights.set(key, f)
	return f, true
}

// land releases the followers. Only its first call counts.
func (f *flight) land(l landing) {
	shard := f.store.shardOf(f.reading.place.at)
	shard.mu.Lock()
	defer shard.mu.Unlock()
	if f.landing != nil {
		return
	}
	f.landing = &l
	if shard.flights.get(f.key) == f {
		shard.flights.delete(f.key)
	}
	shard.endRead(f.reading)
	f.store.flights.Add(-1)
	close(f.landed)
}

func (f *flight) Waiting() bool { return f.followers.Load() > 0 }

func (f *flight) Answered(keeping bool) {
	if !keeping {
		f.land(landing{})
		return
	}
	f.bodyDue = time.AfterFunc(BodyWithin, func() { f.land(landing{}) })
}
