package overview

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/internal/cluster"
	"github.com/fusebox-operator/fusebox/internal/cluster/resolve"
	"github.com/fusebox-operator/fusebox/internal/controlplane/reports"
	"github.com/fusebox-operator/fusebox/internal/controlplane/stats"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

const payments = "shop/payments"

// fixture is a leader's stores, filled as the feed fills them.
type fixture struct {
	Sources
	statuses map[string]*v1alpha1.PolicyStatus
}

func newFixture() *fixture {
	r := &fixture{statuses: map[string]*v1alpha1.PolicyStatus{}}
	r.Sources = Sources{
		Rules: cluster.NewStore(), Reports: reports.NewStore(), Stats: stats.NewStore(),
		Status: func(name types.NamespacedName) *v1alpha1.PolicyStatus { return r.statuses[name.String()] },
	}
	r.Reports.StartServing(time.Now())
	return r
}

func withFixture(t *testing.T, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) { test(t, newFixture()) })
}

// publish puts a policy in force for the Service of its own name, or for a host. It has the routes charge and refund.
func (r *fixture) publish(name, host string, edit func(*spec.Policy)) *spec.Policy {
	policy := &spec.Policy{Name: name, UID: "u", Generation: 1, Routes: []spec.Route{{Name: "charge"}, {Name: "refund"}}}
	if edit != nil {
		edit(policy)
	}
	match := resolve.Policy{Target: resolve.Target{Host: host}}
	if match.Namespace, match.Name, _ = strings.Cut(name, "/"); host == "" {
		match.Target.Namespace, match.Target.Service = match.Namespace, match.Name
	}
	r.Rules.Publish(match, *policy)
	return policy
}

// pod is a sidecar. It is named as "namespace/workload-replica".
type pod struct {
	*reports.Connection
	fixture  *fixture
	uid      types.UID
	workload stats.Workload
	policy   *spec.Policy
	scope    reports.Scope
}

func (r *fixture) connectWith(name string, policy *spec.Policy, bind func(reports.Scope)) *pod {
	p := &pod{fixture: r, uid: types.UID(name), policy: policy, scope: reports.Scope{}}
	namespace, name, _ := strings.Cut(name, "/")
	workload, _, _ := strings.Cut(name, "-")
	p.workload = stats.Workload{Namespace: namespace, Kind: "Deployment", Name: workload}
	p.Connection = r.Reports.Connect(reports.Pod{Namespace: namespace, Name: name, UID: p.uid})
	bind(p.scope)
	p.Bind(p.scope)
	return p.has()
}

func (r *fixture) connect(name string, policy *spec.Policy) *pod {
	return r.connectWith(name, policy, func(scope reports.Scope) { scope.AddAddress(policy, spec.Binding{Service: policy.Name}) })
}

func (p *pod) sendsReport(report spec.PolicyReport) *pod {
	report.Name, report.UID, report.Generation = p.policy.Name, p.policy.UID, 1
	p.Report(spec.Report{Policies: []spec.PolicyReport{report}})
	return p
}

func (p *pod) has(circuits ...spec.Circuit) *pod {
	return p.sendsReport(spec.PolicyReport{Circuits: circuits})
}

func (p *pod) counts(stats ...spec.Stats) *pod {
	p.fixture.Stats.Add(p.uid, p.workload, stats, p.scope.PolicyFor)
	return p
}

func tripped(route string, state spec.State) spec.Circuit {
	return spec.Circuit{
		CircuitID: spec.CircuitID{Service: payments, Route: route}, State: state, Since: time.Now(),
		Trip: spec.Trip{Time: time.Now(), Rule: spec.RuleFailurePercent, Cause: "17 of 20 calls failed"},
	}
}

// made is n calls to payments with one outcome, which each waited that long if at all.
func made(route string, n uint64, outcome spec.Outcome, waited time.Duration) spec.Stats {
	stats := spec.Stats{StatsID: spec.StatsID{Policy: payments, Target: payments, Route: route}}
	if stats.Outcomes[outcome] = n; waited > 0 {
		stats.Latency.Add(spec.LatencyBucket(uint64(waited.Microseconds())), n)
		stats.Latency.Micros = n * uint64(waited.Microseconds())
	}
	return stats
}

func same[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}
