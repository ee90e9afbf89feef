package overview

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/internal/controlplane/reports"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// shown is what a tile says of a circuit's state. target is empty for payments.
type shown struct {
	target, route                string
	state                        v1alpha1.State
	pods, open, halfOpen, silent int
	cause                        string
}

func (r *fixture) checkBoard(t *testing.T, when string, want []shown) {
	t.Helper()
	var got []shown
	for _, c := range r.board().tiles {
		got = append(got, shown{strings.TrimPrefix(c.Target, payments), c.Route, c.State, c.Hosts, c.Open, c.HalfOpen, c.Silent, c.Cause})
	}
	if !slices.Equal(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", when, got, want)
	}
}

func overridden(state spec.OverrideState) func(*spec.Policy) {
	return func(p *spec.Policy) { p.Override = &spec.Override{State: state, Reason: "INC-7\x1b\n now"} }
}

func TestStatesOfTwoPods(t *testing.T) {
	const cause = "17 of 20 calls failed"
	opens := func(a, _ *pod) { a.has(tripped("", spec.Open)) }
	for name, c := range map[string]struct {
		edit func(*spec.Policy)
		then func(a, b *pod)
		want []shown
	}{
		"idle and closed": {nil, func(_, _ *pod) {}, []shown{
			{route: "default", state: "Closed", pods: 2},
		}},
		"open with no calls": {nil, func(a, b *pod) {
			a.has(tripped("charge", spec.HalfOpen))
			b.has(tripped("charge", spec.Open))
		}, []shown{
			{route: "charge", state: "Open", pods: 2, open: 1, halfOpen: 1, cause: cause},
		}},
		"one key is open": {nil, func(a, _ *pod) {
			keyed := tripped("", spec.Open)
			keyed.Key = spec.OverflowKey
			a.has(keyed)
		}, []shown{
			{route: "default", state: "Open", pods: 2, open: 1, cause: "key overflow: " + cause},
		}},
		"observed": {func(p *spec.Policy) { p.Observe = true }, opens, []shown{
			{route: "default", state: "WouldOpen", pods: 2, open: 1, cause: cause},
		}},
		"forced open": {overridden(spec.ForceOpen), opens, []shown{
			{route: "default", state: "ForcedOpen", pods: 2, open: 2, cause: "forced open: INC-7 now"},
		}},
		"forced closed": {overridden(spec.ForceClosed), opens, []shown{
			{route: "default", state: "ForcedClosed", pods: 2, cause: "forced closed: INC-7 now"},
		}},
		"bypassed": {overridden(spec.Bypass), opens, []shown{
			{route: "default", state: "Bypassed", pods: 2, cause: "bypassed: INC-7 now"},
		}},
		"forced open, but observed": {func(p *spec.Policy) {
			p.Observe, p.Override = true, &spec.Override{State: spec.ForceOpen}
		}, opens, []shown{
			{route: "default", state: "WouldOpen", pods: 2, open: 2, cause: "would be forced open"},
		}},
		"the cluster's bypass beats an override": {func(p *spec.Policy) {
			p.Override, p.ClusterBypass = &spec.Override{State: spec.ForceOpen}, &spec.Override{State: spec.Bypass}
		}, opens, []shown{
			{route: "default", state: "Bypassed", pods: 2, cause: "cluster-wide bypass"},
		}},
		"an override has expired": {func(p *spec.Policy) {
			p.Override = &spec.Override{State: spec.Bypass, Until: time.Now()}
		}, opens, []shown{
			{route: "default", state: "Open", pods: 2, open: 1, cause: cause},
		}},
		"a route is forced open, and one pod sees only connections": {func(p *spec.Policy) {
			p.Routes[1].Override = &spec.Override{State: spec.ForceOpen, Until: time.Now().Add(time.Hour).UTC()}
		}, func(a, _ *pod) { a.sendsReport(spec.PolicyReport{Connections: true}) },
			[]shown{
				{route: "refund", state: "ForcedOpen", pods: 2, open: 1, cause: "forced open (until 2000-01-01T01:00:00Z)"},
				{route: "default", state: "Closed", pods: 2},
			}},
		"a pod has rejected the bypass": {overridden(spec.Bypass), func(a, _ *pod) {
			a.sendsReport(spec.PolicyReport{Rejected: "too new", Circuits: []spec.Circuit{tripped("", spec.Open)}})
		}, []shown{
			{route: "default", state: "Open", pods: 2, open: 1, cause: cause + "; 1 sidecar rejected an edit and has not confirmed the override"},
		}},
		"one is silent": {nil, func(a, _ *pod) { a.Disconnect() }, []shown{
			{route: "default", state: "Closed", pods: 2, silent: 1},
		}},
		"all are silent": {nil, func(a, b *pod) { a.Disconnect(); b.Disconnect() }, []shown{
			{route: "default", state: "Unknown", pods: 2, silent: 2, cause: "the sidecars that could say went silent"},
		}},
		"one went silent while open": {nil, func(a, _ *pod) { a.has(tripped("", spec.Open)).Disconnect() },
			[]shown{
				{route: "default", state: "Unknown", pods: 2, silent: 1, cause: "a sidecar went silent while its circuit was not closed: " + cause},
			}},
		"a report is full": {nil, func(a, _ *pod) {
			var full []spec.Circuit
			for key := range spec.KeyHash(spec.MaxReportedCircuits) {
				full = append(full, tripped("charge", spec.Open))
				full[key].Key = key.String()
			}
			a.has(full...).counts(made("refund", 1, spec.OutcomeSuccess, 0))
		}, []shown{
			{route: "charge", state: "Open", pods: 2, open: 1, cause: "key 0000000000000000: " + cause},
			{route: "refund", state: "Unknown", pods: 2, cause: "a sidecar reports only the worst 32 of the policy's circuits"},
		}},
		"the pods have gone": {nil, func(a, b *pod) {
			a.counts(made("charge", 1, spec.OutcomeSuccess, 0)).Leave()
			b.Leave()
		}, []shown{
			{route: "charge", state: "Idle", pods: 0, cause: "no pod has it any more"},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			withFixture(t, func(t *testing.T, r *fixture) {
				policy := r.publish(payments, "", c.edit)
				c.then(r.connect("shop/web-1", policy), r.connect("shop/web-2", policy))
				r.checkBoard(t, "board", c.want)
			})
		})
	}
}

func TestAnOwnerForcesOnlyItsOwnServiceOpenAndCountsTheRefusals(t *testing.T) {
	withFixture(t, func(t *testing.T, r *fixture) {
		owner, own := r.publish(payments, "", overridden(spec.ForceOpen)), r.publish("web/all", "", nil)
		p := r.connectWith("web/front-1", own, func(scope reports.Scope) {
			scope.AddAddress(own, spec.Binding{Service: payments, Owner: payments})
			scope.AddAddress(own, spec.Binding{Service: "shop/stock"})
			scope.AddOwner(owner, spec.Binding{Service: payments})
		})
		p.Report(spec.Report{Policies: []spec.PolicyReport{{Name: own.Name, UID: "u", Generation: 1},
			{Name: payments, UID: "u", Generation: 1}}})
		p.counts(made("default", 30, spec.OutcomeCircuitOpen, 0))
		time.Sleep(time.Second)
		r.checkBoard(t, "board", []shown{
			{route: "default", state: "ForcedOpen", pods: 1, open: 1, cause: "forced open: INC-7 now"},
			{route: "default", state: "ForcedOpen", pods: 1, open: 1, cause: "forced open by the Service's own policy shop/payments"},
			{target: "shop/stock", route: "default", state: "Closed", pods: 1},
		})
		same(t, "refused", r.board().tiles[0].PerSecond.Refused, 3)

		rejected := spec.PolicyReport{Name: payments, UID: "u", Rejected: "too new"}
		p.Report(spec.Report{Policies: []spec.PolicyReport{{Name: own.Name, UID: "u", Generation: 1}, rejected}})
		detail := r.detail(CircuitID{own.Name, payments, spec.DefaultRoute})
		same(t, "when the sidecar cannot use the owner's policy", detail.Circuit.State, v1alpha1.StateClosed)
	})
}

func TestAHostsCircuitIsOnlyInThePodsThatCallIt(t *testing.T) {
	withFixture(t, func(t *testing.T, r *fixture) {
		policy := r.publish(payments, "*.example.com", nil)
		connect := func(name string) *pod {
			return r.connectWith(name, policy, func(scope reports.Scope) { scope.AddHost(policy, spec.HostBinding{Host: "*.example.com"}) })
		}
		a, b := connect("shop/web-1"), connect("shop/web-2")
		connect("shop/bystander-1")
		r.checkBoard(t, "before any call", nil)

		stats, open := made("default", 1, spec.OutcomeSuccess, 0), tripped("", spec.Open)
		stats.Target, open.CircuitID = "a.example.com", spec.CircuitID{Host: "b.example.com"}
		a.sendsReport(spec.PolicyReport{Requests: true}).counts(stats)
		b.has(open).counts(stats)
		r.checkBoard(t, "board", []shown{
			{target: "b.example.com", route: "default", state: "Open", pods: 1, open: 1, cause: "17 of 20 calls failed"},
			{target: "a.example.com", route: "default", state: "Closed", pods: 2},
		})
	})
}

func TestANewLeaderDoubtsWhatHasNotBeenToldAgain(t *testing.T) {
	withFixture(t, func(t *testing.T, r *fixture) {
		policy, status := r.publish(payments, "", nil), &v1alpha1.PolicyStatus{Proxies: &v1alpha1.Proxies{Total: 2}}
		r.statuses[payments] = status
		const away = "sidecars have not returned since the leader changed"
		r.checkBoard(t, "with none back", []shown{
			{route: "default", state: "Unknown", pods: 2, silent: 2, cause: away},
		})

		status.Circuits = []v1alpha1.Circuit{{Target: payments + "@10.0.0.1:80", State: v1alpha1.StateOpen, Cause: "slow", OtherPods: 1}}
		r.connect("shop/web-1", policy)
		unknownWhileOpen := []shown{
			{route: "default", state: "Unknown", pods: 2, silent: 1, cause: away + ", and the circuit was not closed: slow"},
		}
		r.checkBoard(t, "with the closed one back", unknownWhileOpen)

		time.Sleep(time.Minute)
		r.checkBoard(t, "when status only lags behind a pod's end", []shown{
			{route: "default", state: "Closed", pods: 1},
		})
		status.Proxies = &v1alpha1.Proxies{Total: 1, Disconnected: 1}
		r.checkBoard(t, "when status has given it up", unknownWhileOpen)
		r.connect("shop/web-2", policy)
		r.checkBoard(t, "with both back", []shown{
			{route: "default", state: "Closed", pods: 2},
		})
	})
}
