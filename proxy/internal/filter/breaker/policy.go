package breaker

import (
	"cmp"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// PolicyBreakers is the circuits of one policy, as the operator is told of them.
type PolicyBreakers struct {
	policy  string
	changed func(Change)

	requests, connections atomic.Bool

	mu        sync.Mutex
	tripped   map[*circuit]spec.Circuit
	shared    map[spec.CircuitID]*circuit
	lastTrip  *spec.Trip
	lastProbe *spec.Probe
}

// Change says that a group's report has changed. Circuit.State is empty unless a circuit changed state.
type Change struct {
	Policy   string
	Circuit  spec.Circuit
	Ejection bool
}

// Log writes the line for a change of state.
func (c Change) Log(log *slog.Logger) {
	message := "circuit changed state"
	if c.Ejection {
		message = "endpoint changed state"
	}
	log.Info(message, "policy", c.Policy, "circuit", c.Circuit.String(), "state", c.Circuit.State,
		"rule", c.Circuit.Trip.Rule, "cause", c.Circuit.Trip.Cause)
}

type transition struct {
	spec.Circuit
	tripped bool
	probe   *spec.Probe
}

// NewPolicyBreakers returns an empty group. changed is called on the request path, so it must not block.
func NewPolicyBreakers(policy string, changed func(Change)) *PolicyBreakers {
	return &PolicyBreakers{policy: policy, changed: changed, tripped: map[*circuit]spec.Circuit{}, shared: map[spec.CircuitID]*circuit{}}
}

// Report returns what the circuits have seen. The caller adds what is known of the policy itself.
func (g *PolicyBreakers) Report() spec.PolicyReport {
	g.mu.Lock()
	defer g.mu.Unlock()
	return spec.PolicyReport{
		Name:        g.policy,
		Requests:    g.requests.Load(),
		Connections: g.connections.Load(),
		Circuits:    Worst(slices.Collect(maps.Values(g.tripped))),
		LastTrip:    g.lastTrip,
		LastProbe:   g.lastProbe,
	}
}

// Worst sorts circuits, open before half-open and then the longest tripped first, and keeps what a report may hold.
func Worst(all []spec.Circuit) []spec.Circuit {
	slices.SortFunc(all, func(a, b spec.Circuit) int {
		const openFirst = -1 // "Open" sorts after "HalfOpen".
		return cmp.Or(openFirst*cmp.Compare(a.State, b.State), a.Trip.Time.Compare(b.Trip.Time))
	})
	return all[:min(len(all), spec.MaxReportedCircuits)]
}

// SeesRequests reports whether the policy has judged an HTTP request or a gRPC call.
func (g *PolicyBreakers) SeesRequests() bool { return g.requests.Load() }

// Saw notes that the policy has judged a call of that kind.
func (g *PolicyBreakers) Saw(kind protocol.Kind) {
	seen := &g.requests
	if kind == protocol.Connection {
		seen = &g.connections
	}
	if kind != protocol.Undetected && !seen.Load() {
		seen.Store(true)
		g.changed(Change{Policy: g.policy})
	}
}

func (g *PolicyBreakers) record(c *circuit, t transition) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if t.tripped {
		g.lastTrip = &t.Trip
	} else if before, ok := g.tripped[c]; ok {
		t.Trip = before.Trip // Keeps the time exactly as it was first reported.
	}
	g.lastProbe = cmp.Or(t.probe, g.lastProbe)
	if t.State == spec.Closed {
		delete(g.tripped, c)
	} else {
		g.tripped[c] = t.Circuit
	}
	g.changed(Change{Policy: g.policy, Circuit: t.Circuit})
}

// Ejection announces that ejection has taken an endpoint out, or put it back.
func (g *PolicyBreakers) Ejection(endpoint spec.Circuit) {
	g.changed(Change{Policy: g.policy, Circuit: endpoint, Ejection: true})
}

func (g *PolicyBreakers) forget(c *circuit) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if _, ok := g.tripped[c]; ok {
		delete(g.tripped, c)
		g.changed(Change{Policy: g.policy})
	}
}
