package overview

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/internal/controlplane/reports"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// states gives each circuit as "route state open+halfOpen+silent/hosts cause".
func (r *rig) states() string {
	var lines []string
	for _, c := range r.board().tiles {
		name := strings.TrimPrefix(c.Target+" "+c.Route, payments+" ")
		lines = append(lines, strings.TrimSpace(fmt.Sprintf("%s %s %d+%d+%d/%d %s", name, c.State, c.Open, c.HalfOpen, c.Silent, c.Hosts, c.Cause)))
	}
	return strings.Join(lines, "; ")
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
		want string
	}{
		"idle and closed": {nil, func(_, _ *pod) {}, "default Closed 0+0+0/2"},
		"open with no calls": {nil, func(a, b *pod) {
			a.has(tripped("charge", spec.HalfOpen))
			b.has(tripped("charge", spec.Open))
		}, "charge Open 1+1+0/2 " + cause},
		"one key is open": {nil, func(a, _ *pod) {
			keyed := tripped("", spec.Open)
			keyed.Key = spec.OverflowKey
			a.has(keyed)
		}, "default Open 1+0+0/2 key overflow: " + cause},
		"observed":      {func(p *spec.Policy) { p.Observe = true }, opens, "default WouldOpen 1+0+0/2 " + cause},
		"forced open":   {overridden(spec.ForceOpen), opens, "default ForcedOpen 2+0+0/2 forced open: INC-7 now"},
		"forced closed": {overridden(spec.ForceClosed), opens, "default ForcedClosed 0+0+0/2 forced closed: INC-7 now"},
		"bypassed":      {overridden(spec.Bypass), opens, "default Bypassed 0+0+0/2 bypassed: INC-7 now"},
		"forced open, but observed": {func(p *spec.Policy) {
			p.Observe, p.Override = true, &spec.Override{State: spec.ForceOpen}
		}, opens, "default WouldOpen 2+0+0/2 would be forced open"},
		"the cluster's bypass beats an override": {func(p *spec.Policy) {
			p.Override, p.ClusterBypass = &spec.Override{State: spec.ForceOpen}, &spec.Override{State: spec.Bypass}
		}, opens, "default Bypassed 0+0+0/2 cluster-wide bypass"},
		"an override has expired": {func(p *spec.Policy) {
			p.Override = &spec.Override{State: spec.Bypass, Until: time.Now()}
		}, opens, "default Open 1+0+0/2 " + cause},
		"a route is forced open, and one pod sees only connections": {func(p *spec.Policy) {
			p.Routes[1].Override = &spec.Override{State: spec.ForceOpen, Until: time.Now().Add(time.Hour).UTC()}
		}, func(a, _ *pod) { a.says(spec.PolicyReport{Connections: true}) },
			"refund ForcedOpen 1+0+0/2 forced open (until 2000-01-01T01:00:00Z); default Closed 0+0+0/2"},
		"a pod has rejected the bypass": {overridden(spec.Bypass), func(a, _ *pod) {
			a.says(spec.PolicyReport{Rejected: "too new", Circuits: []spec.Circuit{tripped("", spec.Open)}})
		}, "default Open 1+0+0/2 " + cause + "; 1 sidecar rejected an edit and has not confirmed the override"},
		"one is silent":  {nil, func(a, _ *pod) { a.Disconnect() }, "default Closed 0+0+1/2"},
		"all are silent": {nil, func(a, b *pod) { a.Disconnect(); b.Disconnect() }, "default Unknown 0+0+2/2 the sidecars that could say went silent"},
		"one went silent while open": {nil, func(a, _ *pod) { a.has(tripped("", spec.Open)).Disconnect() },
			"default Unknown 0+0+1/2 a sidecar went silent while its circuit was not closed: " + cause},
		"a report is full": {nil, func(a, _ *pod) {
			var full []spec.Circuit
			for key := range spec.KeyHash(spec.MaxReportedCircuits) {
				full = append(full, tripped("charge", spec.Open))
				full[key].Key = key.String()
			}
			a.has(full...).counts(made("refund", 1, spec.OutcomeSuccess, 0))
		}, "charge Open 1+0+0/2 key 0000000000000000: " + cause + "; refund Unknown 0+0+0/2 a sidecar reports only the worst 32 of the policy's circuits"},
		"the pods have gone": {nil, func(a, b *pod) {
			a.counts(made("charge", 1, spec.OutcomeSuccess, 0)).Leave()
			b.Leave()
		}, "charge Idle 0+0+0/0 no pod has it any more"},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(t *testing.T, r *rig) {
				policy := r.publish(payments, "", c.edit)
				c.then(r.connect("shop/web-1", policy), r.connect("shop/web-2", policy))
				same(t, "board", r.states(), c.want)
			})
		})
	}
}

func TestAnOwnerForcesOnlyItsOwnServiceOpenAndCountsTheRefusals(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		owner, own := r.publish(payments, "", overridden(spec.ForceOpen)), r.publish("web/all", "", nil)
		p := r.connectWith("web/front-1", own, func(scope reports.Scope) {
			scope.AddAddress(own, spec.Binding{Service: payments, Owner: payments})
			scope.AddAddress(own, spec.Binding{Service: "shop/stock"})
			scope.AddOwner(owner, spec.Binding{Service: payments})
		})
		p.Report(spec.Report{Policies: []spec.PolicyReport{{Name: own.Name, UID: "u", Generation: 1}, {Name: payments, UID: "u", Generation: 1}}})
		p.counts(made("default", 30, spec.OutcomeCircuitOpen, 0))
		time.Sleep(time.Second)
		same(t, "board", r.states(), "default ForcedOpen 1+0+0/1 forced open: INC-7 now; "+
			"default ForcedOpen 1+0+0/1 forced open by the Service's own policy shop/payments; shop/stock default Closed 0+0+0/1")
		same(t, "refused", r.board().tiles[0].PerSecond.Refused, 3)
	})
}

func TestAHostsCircuitIsOnlyInThePodsThatCallIt(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		policy := r.publish(payments, "*.example.com", nil)
		connect := func(name string) *pod {
			return r.connectWith(name, policy, func(scope reports.Scope) { scope.AddHost(policy, spec.HostBinding{Host: "*.example.com"}) })
		}
		a, b := connect("shop/web-1"), connect("shop/web-2")
		connect("shop/bystander-1")
		same(t, "before any call", r.states(), "")

		stats, open := made("default", 1, spec.OutcomeSuccess, 0), tripped("", spec.Open)
		stats.Target, open.CircuitID = "a.example.com", spec.CircuitID{Host: "b.example.com"}
		a.says(spec.PolicyReport{Requests: true}).counts(stats)
		b.has(open).counts(stats)
		same(t, "board", r.states(), "b.example.com default Open 1+0+0/1 17 of 20 calls failed; a.example.com default Closed 0+0+0/2")
	})
}

func TestANewLeaderDoubtsWhatHasNotBeenToldAgain(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		policy, status := r.publish(payments, "", nil), &v1alpha1.PolicyStatus{Proxies: &v1alpha1.Proxies{Total: 2}}
		r.statuses[payments] = status
		const away = "sidecars have not returned since the leader changed"
		same(t, "with none back", r.states(), "default Unknown 0+0+2/2 "+away)

		status.Circuits = []v1alpha1.Circuit{{Target: payments + "@10.0.0.1:80", State: v1alpha1.StateOpen, Cause: "slow", OtherPods: 1}}
		r.connect("shop/web-1", policy)
		const doubted = "default Unknown 0+0+1/2 " + away + ", and the circuit was not closed: slow"
		same(t, "with the closed one back", r.states(), doubted)

		time.Sleep(time.Minute)
		same(t, "when status only lags behind a pod's end", r.states(), "default Closed 0+0+0/1")
		status.Proxies = &v1alpha1.Proxies{Total: 1, Disconnected: 1}
		same(t, "when status has given it up", r.states(), doubted)
		r.connect("shop/web-2", policy)
		same(t, "with both back", r.states(), "default Closed 0+0+0/2")
	})
}
