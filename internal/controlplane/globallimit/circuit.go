package globallimit

import (
	"time"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

type circuitKey struct {
	namespace, policy string
	spec.CircuitID
}

// circuit is the circuits that the pods of one namespace have for one route to one target.
type circuit struct {
	key       circuitKey
	rules     spec.Breaker
	witnesses map[*witness]struct{}
	// quietUntil keeps a new leader from judging by the first few pods to return.
	quietUntil time.Time
}

// witness is one pod's window, for one generation. Its times are the operator's own, so no two clocks need agree.
type witness struct {
	circuit *circuit
	pod     *pod
	spec.Window
	// recoveredBy is no earlier than the circuit's closing, or zero if that was long ago.
	recoveredBy time.Time
	// troubledSince is no later than the report of the oldest failed or slow call in the window. It is zero if there is none.
	troubledSince time.Time
	// ordered is set once the pod has been sent a trip. Its window has then been used, and counts no more.
	ordered bool
}

func (p *Pool) hearWindow(pod *pod, key circuitKey, heard window, now time.Time) {
	oldest := now.Add(-heard.rules.Window.Std())
	w, known := pod.witnesses[key]
	if !known {
		w = p.addWitness(pod, key)
	} else if w.Window == heard.Window && w.circuit.rules == heard.rules {
		return
	}
	switch {
	case heard.Failures+heard.Slow == 0:
		w.troubledSince = time.Time{}
	case !known && now.Sub(pod.member.joined) < returnWithin:
		w.troubledSince = oldest // It may have happened at any time while the sidecar had no stream.
	case w.troubledSince.IsZero():
		w.troubledSince = now
	case w.troubledSince.Before(oldest):
		w.troubledSince = oldest
	}
	if !known && heard.Recovered {
		w.recoveredBy = now
	} else if !heard.Recovered && w.recoveredBy.After(oldest) {
		w.recoveredBy = oldest
	}
	w.Window, w.circuit.rules = heard.Window, heard.rules
	p.mark(w.circuit)
}

func (p *Pool) addWitness(pod *pod, key circuitKey) *witness {
	if p.circuits[key] == nil {
		p.circuits[key] = &circuit{key: key, witnesses: map[*witness]struct{}{}, quietUntil: p.firstJoin.Add(spec.MaxReconnectDelay + spec.GlobalInterval)}
	}
	w := &witness{circuit: p.circuits[key], pod: pod}
	w.circuit.witnesses[w], pod.witnesses[key] = struct{}{}, w
	return w
}

// dropWitness marks nothing. A pod's leaving is no news of the target, and an operator that is stopping drops them one by one.
func (p *Pool) dropWitness(w *witness) {
	c := w.circuit
	delete(c.witnesses, w)
	delete(w.pod.witnesses, c.key)
	if m := w.pod.member; m != nil {
		delete(m.trips, w)
	}
	if len(c.witnesses) == 0 {
		delete(p.circuits, c.key)
	}
}

func (c *circuit) settle(now time.Time) time.Time {
	if now.Before(c.quietUntil) {
		return c.quietUntil
	}
	var windows []spec.Window
	var troubledSince time.Time
	for w := range c.witnesses {
		if !w.ordered {
			windows = append(windows, w.Window)
			troubledSince = sooner(troubledSince, w.troubledSince)
		}
	}
	rule, cause := judge(c.rules, windows)
	if rule == "" {
		return time.Time{}
	}
	for w := range c.witnesses {
		// A pod whose probe has succeeded since some of these failures knows better.
		if w.ordered || w.recoveredBy.After(troubledSince) {
			continue
		}
		w.ordered = true
		w.pod.member.trip(w, spec.SharedTrip{Policy: w.Policy, CircuitID: w.CircuitID, Generation: w.Generation, Rule: rule, Cause: cause})
	}
	return time.Time{}
}
