package status

import (
	"cmp"
	"fmt"
	"time"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/internal/controlplane/circuitstate"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// fleet counts a policy's sidecars. All but silent count connected ones only.
type fleet struct {
	connected, silent   int32
	enforcing, upToDate int32
	// states is the verdict on all of them, the silent ones too.
	states circuitstate.Summary
	// rejecting counts those that could not use the newest rules, and rejection is the first one's reason.
	rejecting int32
	rejection string
	// partial counts those that do not know some of the policy's fields, and unknown is the first one's list.
	partial int32
	unknown string
	// requests and connections say which kinds of call any of them has judged.
	requests, connections bool
	// exposed is for a Server policy.
	exposed exposure
}

func survey(facts *Facts, circuits []v1alpha1.Circuit, now time.Time) fleet {
	f := fleet{silent: facts.Missing, exposed: exposureOf(facts)}
	f.states.Add(circuitstate.WithNoSidecar(facts.rules(), now))
	for i := range facts.Sidecars {
		sidecar := &facts.Sidecars[i]
		known := circuitstate.Sidecar{Policy: facts.rules(), Report: &sidecar.Report, Connected: sidecar.Connected, Owner: sidecar.Owner}
		f.states.Add(circuitstate.Derive(known, circuitstate.Scope{}, now))
		if sidecar.Connected {
			f.count(&sidecar.Report, facts.Policy.Generation)
		} else {
			f.silent++
		}
	}
	if facts.Missing > 0 {
		f.states.Add(circuitstate.NotReturned(nil))
		for _, circuit := range inStates(circuits, v1alpha1.StateUnknown) {
			f.states.Add(circuitstate.NotReturned(&circuit))
		}
	}
	return f
}

func (f *fleet) count(report *spec.PolicyReport, generation int64) {
	f.connected++
	if report.Generation > 0 {
		f.enforcing++
	}
	if report.Unknown != "" {
		f.partial++
		f.unknown = cmp.Or(f.unknown, report.Unknown)
	} else if report.Generation == generation {
		f.upToDate++
	}
	if report.Rejected != "" {
		f.rejecting++
		f.rejection = cmp.Or(f.rejection, report.Rejected)
	}
	f.requests = f.requests || report.Requests
	f.connections = f.connections || report.Connections
}

func (f *fleet) connectionsOnly(rules *spec.Policy) bool {
	return rules.Protocol == spec.ProtocolTCP || f.connections && !f.requests
}

func (f *fleet) proxies() *v1alpha1.Proxies {
	return &v1alpha1.Proxies{
		Total: f.connected, Open: int32(f.states.Open), HalfOpen: int32(f.states.HalfOpen),
		UpToDate: f.upToDate, Disconnected: f.silent,
		Unprotected: int32(f.exposed.pods()), OpenOfTotal: fmt.Sprintf("%d/%d", f.states.Open, f.connected),
	}
}
