package status

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// fleet counts a policy's sidecars. All but silent count connected ones only.
type fleet struct {
	connected, silent   int32
	enforcing, upToDate int32
	open, halfOpen      int32
	// current counts those of enforcing that have not rejected an edit.
	current int32
	// rejecting counts those that could not use the newest rules, and rejection is the first one's reason.
	rejecting int32
	rejection string
	// partial counts those that do not know some of the policy's fields, and unknown is the first one's list.
	partial int32
	unknown string
	// requests and connections say which kinds of call any of them has judged.
	requests, connections bool
	// owner names a Service owner's policy that forces any of them open.
	owner string
	// exposed is for a Server policy.
	exposed exposure
}

func survey(facts *Facts, now time.Time) fleet {
	f := fleet{silent: facts.Missing, exposed: exposureOf(facts)}
	for i := range facts.Sidecars {
		if sidecar := &facts.Sidecars[i]; sidecar.Connected {
			f.count(&sidecar.Report, facts.Policy.Generation)
			if facts.bypassed(now) {
				continue
			}
			f.owner = max(f.owner, sidecar.Owner)
			if sidecar.Owner != "" || refusesByOverride(sidecar, facts, now) {
				f.open++
			} else {
				f.countCircuits(sidecar.Report.Circuits, facts, now)
			}
		} else {
			f.silent++
		}
	}
	return f
}

func (f *fleet) count(report *spec.PolicyReport, generation int64) {
	f.connected++
	if report.Generation > 0 {
		f.enforcing++
	}
	if report.Generation > 0 && report.Rejected == "" {
		f.current++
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

func (f *fleet) countCircuits(circuits []spec.Circuit, facts *Facts, now time.Time) {
	var states []v1alpha1.State
	for _, circuit := range circuits {
		states = append(states, shownAs(v1alpha1.State(circuit.State), circuit.Route, facts, now))
	}
	if slices.Contains(states, v1alpha1.StateOpen) || slices.Contains(states, v1alpha1.StateWouldOpen) {
		f.open++
	} else if slices.Contains(states, v1alpha1.StateHalfOpen) {
		f.halfOpen++
	}
}

func (f *fleet) connectionsOnly(rules *spec.Policy) bool {
	return rules.Protocol == spec.ProtocolTCP || f.connections && !f.requests
}

func (f *fleet) proxies() *v1alpha1.Proxies {
	return &v1alpha1.Proxies{
		Total: f.connected, Open: f.open, HalfOpen: f.halfOpen, UpToDate: f.upToDate, Disconnected: f.silent,
		Unprotected: int32(f.exposed.pods()), OpenOfTotal: fmt.Sprintf("%d/%d", f.open, f.connected),
	}
}
