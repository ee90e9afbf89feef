package counters

import (
	"maps"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/filter"
	"github.com/fusebox-operator/fusebox/proxy/internal/uptime"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

const (
	// MaxNames bounds the callers or entrances that one route to one target counts apart, and MaxNamesInAll those of
	// the whole sidecar. The rest share spec.StatsOverflow.
	MaxNames      = 64
	MaxNamesInAll = 1024
	// forgetAfter is how long a caller or an entrance keeps its place while it makes no call.
	forgetAfter = 2 * time.Minute
)

var namesInAll atomic.Int64

// Counters counts the calls of one route to one target. The zero value is ready, and is safe for concurrent use.
type Counters struct {
	// Cells are made when first needed. plain is for calls with no known caller or entrance. A change replaces named.
	plain, overflow atomic.Pointer[cell]
	named           atomic.Pointer[map[string]*cell]

	mu sync.Mutex
	// forgotten is what had ended in the cells that were dropped.
	forgotten Totals
}

// begin counts the start of a call, and returns the cell where it must end.
func (cs *Counters) begin(rc *filter.Context) *cell {
	var c *cell
	switch {
	case rc.From != nil && len(rc.From.Name) > 0:
		if c = cs.names()[string(rc.From.Name)]; c == nil && cs.hasRoom() {
			c = cs.admit(string(rc.From.Name))
		}
	case rc.Entrance != "":
		if c = cs.names()[rc.Entrance]; c == nil && cs.hasRoom() {
			c = cs.admit(rc.Entrance)
		}
	default:
		c = lazily(&cs.plain)
	}
	switch {
	case c == nil:
		c = lazily(&cs.overflow)
		c.begin()
	case !c.begin():
		// Drain holds the lock until the closed cell is out of the map.
		cs.mu.Lock()
		cs.mu.Unlock()
		return cs.begin(rc)
	}
	return c
}

func lazily(place *atomic.Pointer[cell]) *cell {
	if place.Load() == nil {
		place.CompareAndSwap(nil, newCell())
	}
	return place.Load()
}

func (cs *Counters) names() map[string]*cell {
	if named := cs.named.Load(); named != nil {
		return *named
	}
	return nil
}

func (cs *Counters) hasRoom() bool {
	return len(cs.names()) < MaxNames && namesInAll.Load() < MaxNamesInAll
}

// admit returns the name's cell, or nil if there is no room for one.
func (cs *Counters) admit(name string) *cell {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if c := cs.names()[name]; c != nil || len(cs.names()) == MaxNames {
		return c
	}
	if namesInAll.Add(1) > MaxNamesInAll {
		namesInAll.Add(-1)
		return nil
	}
	c := newCell()
	// The bound is on memory, so a place is free when its memory is, whether the name or the whole route was dropped.
	runtime.AddCleanup(c, func(count *atomic.Int64) { count.Add(-1) }, &namesInAll)
	named := map[string]*cell{name: c}
	maps.Copy(named, cs.names())
	cs.named.Store(&named)
	return c
}

func (cs *Counters) cells(yield func(name string, c *cell)) {
	if c := cs.plain.Load(); c != nil {
		yield("", c)
	}
	if c := cs.overflow.Load(); c != nil {
		yield(spec.StatsOverflow, c)
	}
	for name, c := range cs.names() {
		yield(name, c)
	}
}

// Drain adds to a report what has happened since the last Drain. id is the route's, with no Caller or Entrance.
// It reports whether any call has ended or is in flight.
func (cs *Counters) Drain(id spec.StatsID, into *Report) (busy bool) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	now := uptime.Now()
	cs.cells(func(name string, c *cell) {
		if id.Inbound {
			id.Caller = name
		} else {
			id.Entrance = name
		}
		ended, started, inFlight := c.load()
		// Calls that piled up while the feed was down would show as one second's.
		stale := now-c.drainedAt > spec.StatsWindow
		c.drainedAt = now
		switch {
		case inFlight > 0 || ended != c.drained.ended:
			c.usedAt, busy = now, true
			stats := into.stats(id)
			if stats.InFlight += inFlight; stale {
				stats = new(spec.Stats)
			}
			c.drain(ended, stats)
		case now-c.usedAt >= forgetAfter && cs.names()[name] == c && c.started.CompareAndSwap(started, closed):
			cs.forget(name, c)
		}
	})
	return busy
}

func (cs *Counters) forget(name string, c *cell) {
	c.addTo(&cs.forgotten)
	named := maps.Clone(cs.names())
	delete(named, name)
	cs.named.Store(&named)
}
