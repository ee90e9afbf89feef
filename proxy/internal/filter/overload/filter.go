package overload

import (
	"sync"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/filter"
	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/internal/uptime"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// Config is what a filter knows of its route.
type Config struct {
	// Policy is "namespace/name".
	Policy string
	// Streaming marks calls whose latency says nothing about the server's load.
	Streaming bool
	// Observing forwards the calls that would be shed.
	Observing bool
}

type gate struct {
	Config
	guard    *Shedder
	refusals [thresholds]*protocol.Message
	next     filter.Filter
}

// Filter returns one route's filter.
func (g *Shedder) Filter(config Config, next filter.Filter) filter.Filter {
	s := &gate{Config: config, guard: g, next: next}
	for t, detail := range [thresholds]string{
		Concurrency: "the server has overload.maxConcurrent calls under way",
		Rate:        "the server is taking overload.maxPerSecond calls a second",
		Latency:     "the server has as many calls as it can answer within overload.maxMeanLatency",
		Node:        "the server's node has passed overload.maxNodeCPUPercent or maxNodeLoad, and the server has as many calls as it can take",
	} {
		s.refusals[t] = protocol.NewMessage(protocol.Overloaded, config.Policy, "", detail)
	}
	return s
}

// Serve implements filter.Filter.
func (s *gate) Serve(x protocol.Exchange, rc filter.Context) filter.Result {
	if x.Info().Kind == protocol.Undetected {
		// It may be a client's spare HTTP connection, which would keep a place from its own requests.
		return s.next.Serve(x, rc)
	}
	v := visits.Get().(*visit)
	*v = visit{Progress: rc.Progress, guard: s.guard, rules: s.guard.rules.Load(), watched: watched{Exchange: x, governor: &s.guard.governor}}
	defer v.end()
	if by, wait, admitted := v.admit(x.Info().Kind == protocol.HTTP && !s.Streaming); !admitted {
		v.release()
		s.guard.shed[by].Add(1)
		if s.Observing {
			return s.next.Serve(x, rc)
		}
		return filter.Result{Refusal: protocol.Refusal{Message: s.refusals[by], RetryAfter: wait}}
	}
	if rc.Progress = v; v.cohort != nil {
		x = &v.watched
	}
	result := s.next.Serve(x, rc)
	v.settle(&result)
	return result
}

// visit is one call's part in the counts. It is pooled because handing it on as a filter.Progress would otherwise allocate.
type visit struct {
	filter.Progress
	watched
	guard   *Shedder
	rules   *spec.Overload
	entered bool
}

var visits = sync.Pool{New: func() any { return new(visit) }}

func (v *visit) admit(measured bool) (by Threshold, wait time.Duration, admitted bool) {
	g, rules := v.guard, v.rules
	if v.entered = g.enter(rules.MaxConcurrent); !v.entered {
		return Concurrency, 0, false
	}
	governed := rules.MaxMeanLatency > 0 || watchesNode(rules)
	if !governed && rules.MaxPerSecond == 0 {
		return 0, 0, true
	}
	now := uptime.Now()
	if governed {
		if v.cohort, by = g.governor.admit(now); v.cohort == nil {
			return by, 0, false
		}
		if !measured {
			v.stopWaiting()
		}
	}
	if rules.MaxPerSecond > 0 {
		wait = g.pace.take(now, rules.MaxPerSecond)
	}
	return Rate, wait, wait == 0
}

func (v *visit) Streaming(waited time.Duration) {
	v.measure(waited, true)
	v.Progress.Streaming(waited)
}

func (v *visit) settle(r *filter.Result) {
	refusal := r.Refusal.Message
	switch {
	case refusal != nil && refusal.Reason.ByRule():
		// Or a caller that its own limit refuses could use up everybody's rate.
		if v.rules.MaxPerSecond > 0 {
			v.guard.pace.giveBack(v.rules.MaxPerSecond)
		}
	case v.Info().Kind == protocol.Connection:
		if r.Reached() {
			v.Hold(v.guard.leave)
			v.entered = false
		}
	case r.Waited == 0: // It never reached the server.
	case r.Err == nil:
		v.measure(r.Waited, true)
	case r.GaveUp():
		v.measure(r.Waited, false)
	}
}

func (v *visit) measure(waited time.Duration, answered bool) {
	if v.cohort != nil {
		v.stopWaiting()
		v.guard.governor.record(uptime.Now(), waited, answered)
	}
}

func (v *visit) release() {
	v.stopWaiting()
	if v.entered {
		v.guard.leave()
		v.entered = false
	}
}

func (v *visit) end() {
	v.release()
	*v = visit{}
	visits.Put(v)
}
