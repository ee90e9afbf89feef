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
	numThresholds
)

// String returns the name that metrics use.
func (t Threshold) String() string {
	return [numThresholds]string{"concurrency", "rate", "latency", "node"}[t]
}

// Shedder is the state of one overload rule. It is safe for concurrent use.
type Shedder struct {
	rules      atomic.Pointer[spec.Overload]
	inFlight   atomic.Int64
	bucket     tokenBucket
	controller controller
	shed       [numThresholds]atomic.Uint64

	mu   sync.Mutex
	node nodeSampler
}

// NewShedder returns a shedder that sheds nothing until it has rules. Close must follow.
func NewShedder(log *slog.Logger) *Shedder {
	s := &Shedder{node: nodeSampler{proc: os.DirFS("/proc"), log: log}}
	s.rules.Store(new(spec.Overload))
	s.controller.init()
	return s
}

// SetRules applies a policy edit. Calls in flight still count, and what is known of the server is kept.
func (s *Shedder) SetRules(rules spec.Overload) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.rules.Swap(&rules)
	if old.MaxPerSecond != rules.MaxPerSecond {
		s.bucket.reset()
	}
	s.controller.setRules(rules.MaxMeanLatency.Std(), watchesNode(&rules))
	if old.MaxNodeCPUPercent != rules.MaxNodeCPUPercent || old.MaxNodeLoad != rules.MaxNodeLoad {
		s.node.stop()
		if watchesNode(&rules) {
			s.node.start(rules, &s.controller.nodeBusy)
		}
	}
}

// Close turns every threshold off, which stops the sampling of the node.
func (s *Shedder) Close() { s.SetRules(spec.Overload{}) }

// Stats is what a Shedder shows on /metrics.
type Stats struct {
	InFlight int
	// Ceiling is how many calls latency or the node now let wait on the server, and 0 while neither bounds that.
	Ceiling int
	// Shed counts by Threshold. In Observe mode it is what would have been shed.
	Shed [numThresholds]uint64
}

// Stats returns the current values.
func (s *Shedder) Stats() Stats {
	stats := Stats{InFlight: int(s.inFlight.Load())}
	if limit := min(s.controller.latency.limit.Load(), s.controller.node.limit.Load()); limit != unlimited {
		stats.Ceiling = int(limit)
	}
	for t := range numThresholds {
		stats.Shed[t] = s.shed[t].Load()
	}
	return stats
}

func watchesNode(rules *spec.Overload) bool {
	return rules.MaxNodeCPUPercent > 0 || rules.MaxNodeLoad > 0
}

// enter counts a call in, unless limit are in flight already.
func (s *Shedder) enter(limit int) bool {
	for {
		n := s.inFlight.Load()
		if limit > 0 && n >= int64(limit) {
			return false
		}
		if s.inFlight.CompareAndSwap(n, n+1) {
			return true
		}
	}
}

func (s *Shedder) leave() { s.inFlight.Add(-1) }
