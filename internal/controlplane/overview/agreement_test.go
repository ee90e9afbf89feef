package overview

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/internal/compile"
	"github.com/fusebox-operator/fusebox/internal/controlplane/circuitstate"
	"github.com/fusebox-operator/fusebox/internal/controlplane/reports"
	"github.com/fusebox-operator/fusebox/internal/controlplane/status"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

var allRoutes = []string{spec.DefaultRoute, "charge", "refund"}

// generator makes random policies and reports.
type generator struct{ *rand.Rand }

func (g generator) oneIn(n int) bool { return g.IntN(n) == 0 }

func pick[T any](g generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g generator) override(states ...spec.OverrideState) *spec.Override {
	if !g.oneIn(4) {
		return nil
	}
	return &spec.Override{State: pick(g, states...), Until: pick(g, time.Time{}, time.Now(), time.Now().Add(time.Hour))}
}

func (g generator) editPolicy(policy *spec.Policy) {
	states := []spec.OverrideState{spec.ForceOpen, spec.ForceClosed, spec.Bypass}
	policy.Generation, policy.Observe, policy.Failures = 2, g.oneIn(4), &spec.Failures{}
	policy.Override, policy.ClusterBypass = g.override(states...), g.override(spec.Bypass)
	for i := range policy.Routes {
		policy.Routes[i].Override = g.override(states...)
	}
}

func (g generator) report(policy *spec.Policy) spec.PolicyReport {
	earlierBypass := &spec.Override{State: spec.Bypass, Reason: "earlier"}
	report := spec.PolicyReport{
		Name: policy.Name, UID: policy.UID, Generation: pick[int64](g, 1, 2), Requests: !g.oneIn(4), Connections: g.oneIn(2),
		Bypass: pick(g, nil, policy.ClusterBypass, policy.ClusterBypass, earlierBypass).Fingerprint(),
	}
	if g.oneIn(3) {
		report.Rejected, report.Generation = "too new", pick[int64](g, 0, 1, 1, 1)
		report.OverridesGeneration, report.MissingRoutes = pick[int64](g, 0, 2), pick(g, nil, []string{"refund"})
	}
	for _, route := range allRoutes {
		if g.oneIn(6) {
			report.Circuits = append(report.Circuits, tripped(route, pick(g, spec.Open, spec.HalfOpen)))
		}
	}
	return report
}

// connectSidecar adds one that has made calls on every route, so that the board lists them all.
func (g generator) connectSidecar(r *fixture, name string, policy *spec.Policy) {
	binding := spec.Binding{Service: payments}
	if g.oneIn(12) {
		binding.Owner = "billing/owner"
	}
	p := r.connectWith(name, policy, func(scope reports.Scope) { scope.AddAddress(policy, binding) })
	p.Report(spec.Report{Policies: []spec.PolicyReport{g.report(policy)}})
	for _, route := range allRoutes {
		p.counts(made(route, 1, spec.OutcomeSuccess, 0))
	}
	switch g.IntN(8) {
	case 0, 1:
		p.Disconnect()
	case 2:
		p.Leave()
	}
}

func TestStatusAndTheDashboardAgree(t *testing.T) {
	seen := map[v1alpha1.State]bool{}
	for seed := range uint64(2500) {
		withFixture(t, func(t *testing.T, r *fixture) {
			g := generator{rand.New(rand.NewPCG(seed, 0))}
			policy := r.publish(payments, "", g.editPolicy)
			r.Rules.InForce(payments)[0].Rules.ClusterBypass = policy.ClusterBypass // The store learns of it only from an informer.
			for i := range 1 + g.IntN(4) {
				g.connectSidecar(r, fmt.Sprint("shop/web-", i), policy)
			}
			published := &compile.Result{Rules: *policy}
			facts := &status.Facts{
				Policy: &v1alpha1.CircuitBreakerPolicy{}, Published: published,
				Sidecars: status.Applying(published, r.Reports.Sidecars(types.NamespacedName{Namespace: "shop", Name: "payments"})),
			}
			facts.Bypass.Override = policy.ClusterBypass
			decided := status.Decide(facts, time.Now()).Status
			seen[decided.State] = true
			checkAgreement(t, fmt.Sprint("seed ", seed), r, &decided)

			facts.Policy.Status = decided
			if again := status.Decide(facts, time.Now()); !equality.Semantic.DeepEqual(again.Status, decided) || len(again.Events) > 0 {
				t.Errorf("seed %d: not steady:\nfirst %+v\n then %+v", seed, decided, again)
			}
		})
	}
	for _, state := range circuitstate.WorstFirst() {
		if !seen[state] && state != v1alpha1.StateEjected && state != circuitstate.Unprotected {
			t.Errorf("no seed led to %s", state)
		}
	}
}

func checkAgreement(t *testing.T, seed string, r *fixture, decided *v1alpha1.PolicyStatus) {
	t.Helper()
	tiles := r.board().tiles
	same(t, seed+": the worst tile", tiles[0].State, decided.State)

	refusing := map[string]bool{}
	for _, tile := range tiles {
		for _, pod := range r.detail(tile.CircuitID).Pods {
			if circuitstate.RefusesAll(pod.State) || pod.State == v1alpha1.StateWouldOpen {
				refusing[pod.Pod] = true
			}
		}
	}
	same(t, seed+": open pods", len(refusing), int(decided.Proxies.Open))

	for _, circuit := range decided.Circuits {
		onRoute := func(tile *tile) bool {
			return tile.Route == circuit.Route || (circuit.Route == "" && tile.Route == spec.DefaultRoute)
		}
		tile := tiles[slices.IndexFunc(tiles, onRoute)]
		if circuitstate.Compare(tile.State, circuit.State) > 0 {
			t.Errorf("%s: status lists %+v, but its tile is only %s", seed, circuit, tile.State)
		}
	}
}
