package overview

import (
	"cmp"
	"fmt"
	"time"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/internal/controlplane/circuitstate"
	"github.com/fusebox-operator/fusebox/internal/controlplane/reports"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// The states, worst first. Only a Call can be Unprotected, and Idle means that no pod has the circuit.
const (
	ForcedOpen   = State(v1alpha1.StateForcedOpen)
	Open         = State(v1alpha1.StateOpen)
	HalfOpen     = State(v1alpha1.StateHalfOpen)
	WouldOpen    = State(v1alpha1.StateWouldOpen)
	Unknown      = State(v1alpha1.StateUnknown)
	Bypassed     = State(v1alpha1.StateBypassed)
	ForcedClosed = State(v1alpha1.StateForcedClosed)
	Closed       = State(v1alpha1.StateClosed)
	Idle         = State(v1alpha1.StateIdle)
	Unprotected  = State("Unprotected")
)

// verdict is a state with its cause, and with its beginning if that is known.
type verdict struct {
	state State
	cause string
	since time.Time
}

// add keeps the worse, and of two in one state the earlier.
func (v *verdict) add(other verdict) {
	if v.state == "" || cmp.Or(circuitstate.Compare(other.state, v.state), other.since.Compare(v.since), cmp.Compare(other.cause, v.cause)) < 0 {
		*v = other
	}
}

// host is one pod's part in a circuit.
type host struct {
	*reports.Standing
	verdict
	// tripped says that its breaker was not closed at its last report.
	tripped bool
}

func hostOf(pod *reports.Standing, target, route string, now time.Time) host {
	own := breakerOf(&pod.Report, target, route)
	h := host{Standing: pod, verdict: own, tripped: own.state == Open || own.state == HalfOpen}
	switch forced, isForced := overrideOf(pod, target, route, now); {
	case !pod.Connected && h.tripped:
		h.verdict = verdict{state: Unknown, cause: "a sidecar went silent while its circuit was not closed: " + own.cause}
	case !pod.Connected:
		h.verdict = verdict{state: Unknown, cause: "the sidecars that could say went silent"}
	case isForced:
		h.verdict = forced
	case h.tripped && pod.Sent().Observe:
		h.state = WouldOpen
	}
	return h
}

// breakerOf returns the worst of a route's circuits in one pod, which has one for each key and each of the target's own addresses.
func breakerOf(report *spec.PolicyReport, target, route string) verdict {
	worst := verdict{state: Closed}
	if len(report.Circuits) == spec.MaxReportedCircuits {
		worst = verdict{state: Unknown, cause: fmt.Sprintf("a sidecar reports only the worst %d of the policy's circuits", spec.MaxReportedCircuits)}
	}
	for i := range report.Circuits {
		c := &report.Circuits[i]
		if cmp.Or(c.Service, c.Host) != target || cmp.Or(c.Route, spec.DefaultRoute) != route {
			continue
		}
		cause := c.Trip.Cause
		if c.Key != "" {
			cause = "key " + c.Key + ": " + cause
		}
		if c.Endpoint.IsValid() {
			cause = c.Endpoint.String() + ": " + cause
		}
		worst.add(verdict{State(c.State), cause, c.Trip.Time})
	}
	return worst
}

func overrideOf(pod *reports.Standing, target, route string, now time.Time) (forced verdict, isForced bool) {
	rules := pod.Sent()
	override := rules.OverrideAt(now)
	if written := rules.RouteNamed(route); override == nil && written != nil && written.Override.InForce(now) && judgesRoutes(pod) {
		override = written.Override
	}
	switch owner := pod.OwnerOf(target); {
	case owner != "" && !rules.ClusterBypass.InForce(now):
		return verdict{state: ForcedOpen, cause: circuitstate.ForcedByOwner(owner)}, true
	case override == nil || pod.Report.Rejected != "": // It keeps the rules from before.
		return verdict{}, false
	}
	words := circuitstate.ForcedBy(override, rules.Observe)
	if override == rules.ClusterBypass {
		words.State, words.Effect = v1alpha1.StateBypassed, "cluster-wide bypass"
	}
	if words.Reason != "" {
		words.Effect += ": " + words.Reason
	}
	return verdict{state: State(words.State), cause: words.Effect + words.Until}, true
}

// judgesRoutes is false for a sidecar that has seen only connections, which match no route.
func judgesRoutes(pod *reports.Standing) bool {
	return pod.Sent().Protocol != spec.ProtocolTCP && (pod.Report.Requests || !pod.Report.Connections)
}

// consensus is the state of some hosts together. As in a policy's status, one that went silent with its circuit
// closed has a say only if no other has.
type consensus struct{ heard, silent verdict }

func (c *consensus) add(h *host) {
	if h.Connected || h.tripped {
		c.heard.add(h.verdict)
	} else {
		c.silent.add(h.verdict)
	}
}

func (c *consensus) verdict() verdict {
	return cmp.Or(c.heard, c.silent, verdict{state: Idle, cause: "no pod has it any more"})
}
