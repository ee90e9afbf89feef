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
	// maxNames bounds the callers or entrances that one route to one target counts apart, and maxNamesInSidecar those of
	// the whole sidecar. The rest share spec.StatsOverflow.
	maxNames          = 64
	maxNamesInSidecar = 1024
	// dropAfter is how long a caller or an entrance keeps its place while it makes no call.
	dropAfter = 2 * time.Minute
)

var namesInSidecar atomic.Int64

// Counters counts the calls of one route to one target. The zero value is ready, and is safe for concurrent use.
type Counters struct {
	// Each series is made when first needed. unnamed is for calls with no known caller or entrance. named is copied on write.
	unnamed, overflow atomic.Pointer[series]
	named             atomic.Pointer[map[string]*series]

	mu sync.Mutex
	// dropped is what had ended in the series that were dropped.
	dropped Totals
}

// begin counts the start of a call, and returns the series where it must end.
func (cs *Counters) begin(rc *filter.Context) *series {
	var s *series
	switch {
	case rc.From != nil && len(rc.From.Name) > 0:
		if s = cs.names()[string(rc.From.Name)]; s == nil && cs.hasCapacity() {
			s = cs.addSeries(string(rc.From.Name))
		}
	case rc.Entrance != "":
		if s = cs.names()[rc.Entrance]; s == nil && cs.hasCapacity() {
			s = cs.addSeries(rc.Entrance)
		}
	default:
		s = loadOrCreate(&cs.unnamed)
	}
	switch {
	case s == nil:
		s = loadOrCreate(&cs.overflow)
		s.begin()
	case !s.begin():
		// Drain holds the lock until the dropped series is out of the map.
		cs.mu.Lock()
		cs.mu.Unlock()
		return cs.begin(rc)
	}
	return s
}

func loadOrCreate(slot *atomic.Pointer[series]) *series {
	if slot.Load() == nil {
		slot.CompareAndSwap(nil, newSeries())
	}
	return slot.Load()
}

func (cs *Counters) names() map[string]*series {
	if named := cs.named.Load(); named != nil {
		return *named
	}
	return nil
}

func (cs *Counters) hasCapacity() bool {
	return len(cs.names()) < maxNames && namesInSidecar.Load() < maxNamesInSidecar
}

// addSeries returns the name's series, or nil if a bound has been reached.
func (cs *Counters) addSeries(name string) *series {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if s := cs.names()[name]; s != nil || len(cs.names()) == maxNames {
		return s
	}
	if namesInSidecar.Add(1) > maxNamesInSidecar {
		namesInSidecar.Add(-1)
		return nil
	}
	s := newSeries()
	// The bound is on memory, so a place is free when its memory is, whether the name or the whole route was dropped.
	runtime.AddCleanup(s, func(count *atomic.Int64) { count.Add(-1) }, &namesInSidecar)
	named := map[string]*series{name: s}
	maps.Copy(named, cs.names())
	cs.named.Store(&named)
	return s
}

func (cs *Counters) eachSeries(yield func(name string, s *series)) {
	if s := cs.unnamed.Load(); s != nil {
		yield("", s)
	}
	if s := cs.overflow.Load(); s != nil {
		yield(spec.StatsOverflow, s)
	}
	for name, s := range cs.names() {
		yield(name, s)
	}
}

// Drain adds to a report what has happened since the last Drain. id is the route's, with no Caller or Entrance.
// It reports whether any call has ended or is in flight.
func (cs *Counters) Drain(id spec.StatsID, into *Report) (busy bool) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	now := uptime.Now()
	cs.eachSeries(func(name string, s *series) {
		if id.Inbound {
			id.Caller = name
		} else {
			id.Entrance = name
		}
		ended, started, inFlight := s.load()
		// Calls that piled up while the feed was down would show as one second's.
		stale := now-s.drainedAt > spec.StatsWindow
		s.drainedAt = now
		switch {
		case inFlight > 0 || ended != s.drained.ended:
			s.usedAt, busy = now, true
			stats := into.stats(id)
			if stats.InFlight += inFlight; stale {
				stats = new(spec.Stats)
			}
			s.drain(ended, stats)
		case now-s.usedAt < dropAfter:
		case cs.names()[name] == s && s.started.CompareAndSwap(started, droppedBit):
			cs.drop(name, s)
		}
	})
	return busy
}

func (cs *Counters) drop(name string, s *series) {
	s.addTo(&cs.dropped)
	named := maps.Clone(cs.names())
	delete(named, name)
	cs.named.Store(&named)
}
