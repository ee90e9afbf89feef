package counters

import "github.com/fusebox-operator/fusebox/proxy/spec"

// Totals is what has become of some calls, whatever their callers and entrances. The zero value is an empty one.
type Totals struct {
	Outcomes  spec.ByOutcome
	Fallbacks uint64
	Latency   spec.Histogram
}

// Add adds other totals to t.
func (t *Totals) Add(other *Totals) {
	for e, n := range other.Outcomes {
		t.Outcomes[e] += n
	}
	t.Fallbacks += other.Fallbacks
	t.Latency.Micros += other.Latency.Micros
	for i, n := range other.Latency.Counts {
		t.Latency.Add(other.Latency.First+i, n)
	}
}

// Since returns what t has gained on earlier totals, or all of t if the counting has begun again in between.
func (t *Totals) Since(earlier *Totals) Totals {
	fell := false
	less := func(now, then uint64) uint64 {
		fell = fell || now < then
		return now - then
	}
	gain := Totals{Fallbacks: less(t.Fallbacks, earlier.Fallbacks), Latency: spec.Histogram{Micros: less(t.Latency.Micros, earlier.Latency.Micros)}}
	for e := range gain.Outcomes {
		gain.Outcomes[e] = less(t.Outcomes[e], earlier.Outcomes[e])
	}
	for b := range spec.LatencyBuckets {
		gain.Latency.Add(b, less(inBucket(&t.Latency, b), inBucket(&earlier.Latency, b)))
	}
	if fell {
		return *t
	}
	return gain
}

func inBucket(h *spec.Histogram, bucket int) uint64 {
	if i := bucket - h.First; 0 <= i && i < len(h.Counts) {
		return h.Counts[i]
	}
	return 0
}

// Counts is calls by their outcome.
type Counts struct {
	Successes, Failures, Ignored, Refused uint64
	// Outcomes is the same calls in more detail, such as why each was refused.
	Ended spec.ByOutcome
}

// Counts returns the calls that have ended.
func (t *Totals) Counts() Counts {
	counts := Counts{Ended: t.Outcomes}
	for e := range spec.NumOutcomes {
		switch n := t.Outcomes[e]; {
		case e.Refused():
			counts.Refused += n
		case e.Failed():
			counts.Failures += n
		case e == spec.OutcomeIgnored:
			counts.Ignored += n
		default:
			counts.Successes += n
		}
	}
	return counts
}

// AddTo adds all that has been counted, which never falls, to sum. It returns the calls that have not ended.
func (cs *Counters) AddTo(sum *Totals) (inFlight uint64) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	sum.Add(&cs.forgotten)
	cs.cells(func(_ string, c *cell) { inFlight += c.addTo(sum) })
	return inFlight
}

// Load returns the calls that have ended.
func (cs *Counters) Load() Counts {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	sum := Totals{Outcomes: cs.forgotten.Outcomes}
	cs.cells(func(_ string, c *cell) {
		ended, _, _ := c.load()
		sum.Add(&Totals{Outcomes: ended})
	})
	return sum.Counts()
}

func (c *cell) addTo(sum *Totals) (inFlight uint64) {
	ended, _, inFlight := c.load()
	sum.Add(&Totals{Outcomes: ended, Fallbacks: c.fallbacks.Load(), Latency: spec.Histogram{Micros: c.micros.Load()}})
	for b := range c.buckets {
		sum.Latency.Add(b, c.buckets[b].Load())
	}
	return inFlight
}
