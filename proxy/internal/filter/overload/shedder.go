// Package overload sheds the calls that a server has no room for. A Shedder holds one pod's counts and outlives
// policy edits; a filter asks it about each call.
//
// Concurrency and rate are plain limits. Latency and the node's CPU and load are not switches, which would
// swing between refusing everything and nothing: each moves a ceiling on the calls that may wait on the server.
package overload

import (
	"log/slog"
	"os"
	"sync"
	"sync/atomic"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// Threshold is what a call was shed by.
type Threshold int

// The thresholds. Node is either of CPU and load.
const (
	Concurrency Threshold = iota
	Rate
	Latency
	Node
	thresholds
)

// String returns the name that metrics use.
func (t Threshold) String() string {
	return [thresholds]string{"concurrency", "rate", "latency", "node"}[t]
}

// Shedder is the state of one overload rule. It is safe for concurrent use.
type Shedder struct {
	rules    atomic.Pointer[spec.Overload]
	inFlight atomic.Int64
	pace     pace
	governor governor
	shed     [thresholds]atomic.Uint64

	mu   sync.Mutex
	node nodeWatch
}

// NewShedder returns a guard that sheds nothing until it has rules. Close must follow.
func NewShedder(log *slog.Logger) *Shedder {
	g := &Shedder{node: nodeWatch{proc: os.DirFS("/proc"), log: log}}
	g.rules.Store(new(spec.Overload))
	g.governor.init()
	return g
}

// SetRules applies a policy edit. Calls under way still count, and what is known of the server is kept.
func (g *Shedder) SetRules(rules spec.Overload) {
	g.mu.Lock()
	defer g.mu.Unlock()
	old := g.rules.Swap(&rules)
	if old.MaxPerSecond != rules.MaxPerSecond {
		g.pace.reset()
	}
	g.governor.setRules(rules.MaxMeanLatency.Std(), watchesNode(&rules))
	if old.MaxNodeCPUPercent != rules.MaxNodeCPUPercent || old.MaxNodeLoad != rules.MaxNodeLoad {
		g.node.stop()
		if watchesNode(&rules) {
			g.node.start(rules, &g.governor.hot)
		}
	}
}

// Close turns every threshold off, which stops the sampling of the node.
func (g *Shedder) Close() { g.SetRules(spec.Overload{}) }

// Stats is a guard's figures for /metrics.
type Stats struct {
	InFlight int
	// Ceiling is how many calls latency or the node now let wait on the server, and 0 while neither bounds that.
	Ceiling int
	// Shed counts by Threshold. In Observe mode it is what would have been shed.
	Shed [thresholds]uint64
}

// Stats returns the present figures.
func (g *Shedder) Stats() Stats {
	stats := Stats{InFlight: int(g.inFlight.Load())}
	if limit := min(g.governor.latency.limit.Load(), g.governor.node.limit.Load()); limit != lifted {
		stats.Ceiling = int(limit)
	}
	for t := range thresholds {
		stats.Shed[t] = g.shed[t].Load()
	}
	return stats
}

func watchesNode(rules *spec.Overload) bool {
	return rules.MaxNodeCPUPercent > 0 || rules.MaxNodeLoad > 0
}

// enter counts a call in, unless most are under way already.
func (g *Shedder) enter(most int) bool {
	for {
		n := g.inFlight.Load()
		if most > 0 && n >= int64(most) {
			return false
		}
		if g.inFlight.CompareAndSwap(n, n+1) {
			return true
		}
	}
}

func (g *Shedder) leave() { g.inFlight.Add(-1) }
