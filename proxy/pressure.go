package proxy

import (
	"context"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/memory"
	"github.com/fusebox-operator/fusebox/proxy/internal/transport/connpair"
	"github.com/fusebox-operator/fusebox/proxy/internal/uptime"
)

const (
	pressureInterval = time.Second
	// shortageAfter is how many intervals of pressure make a shortage. Trimming ends a shorter one.
	shortageAfter = 5
	// shortageMemory is how long a shortage is reported after its end, so that one that comes and goes rewrites no status.
	shortageMemory = 10 * time.Minute
)

// underPressure reports whether the sidecar should leave new connections with no policy alone.
// It keeps half of its connections, and half of its memory, for the destinations that have one.
func (s *Server) underPressure() bool {
	return memory.Direct.Reached() || 2*s.outbound.size() >= s.outbound.limit
}

// watchMemory takes back the socket memory that is not in use once the budget fills, and reports a shortage.
func (s *Server) watchMemory(ctx context.Context) {
	ticker := time.NewTicker(pressureInterval)
	defer ticker.Stop()
	for short := (shortage{refusals: memory.Refusals()}); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if memory.Trim.Reached() || memory.UsedFor(memory.Windows) > memory.MaxWindows()/2 {
			s.eachConnection((*connpair.Pair).Trim)
		}
		s.table.SetShortOfMemory(short.observe(uptime.Now(), memory.Direct.Reached(), memory.Refusals()))
	}
}

// shortage decides whether the sidecar calls itself short of memory.
type shortage struct {
	refusals  uint64
	pressured int
	until     time.Duration
}

func (s *shortage) observe(now time.Duration, pressured bool, refusals uint64) bool {
	if s.pressured++; !pressured {
		s.pressured = 0
	}
	if s.pressured >= shortageAfter || refusals != s.refusals {
		s.refusals, s.until = refusals, now+shortageMemory
	}
	return now < s.until
}
