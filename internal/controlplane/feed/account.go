package feed

import (
	"context"
	"slices"
	"time"

	"github.com/fusebox-operator/fusebox/internal/cluster"
	"github.com/fusebox-operator/fusebox/internal/controlplane/globallimit"
	"github.com/fusebox-operator/fusebox/internal/controlplane/reports"
	"github.com/fusebox-operator/fusebox/internal/controlplane/stats"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// reconnectGrace keeps a stream that is merely moving, as when a follower restarts, out of status.
const reconnectGrace = 2 * spec.MaxReconnectDelay

// account passes on what one sidecar says of itself, as far as it concerns what the sidecar is bound to.
type account struct {
	pod     reports.Pod
	scope   reports.Scope
	rules   *cluster.Store
	reports *reports.Connection
	traffic *stats.Store
	fleet   *globallimit.Member
	// use is the last that the sidecar sent. It does not repeat one, so a change of scope has to.
	use *spec.GlobalUsage
}

// openAccount has ordered called whenever the fleet has orders for the pod. A stream whose life has ended gets none:
// it would close its successor's, whose reports would then count for nothing for as long as it stayed connected.
func (s *server) openAccount(life context.Context, pod reports.Pod, ordered func()) (*account, error) {
	s.opening.Lock()
	defer s.opening.Unlock()
	if err := context.Cause(life); err != nil {
		return nil, err
	}
	return &account{pod: pod, rules: s.Rules, reports: s.Reports.Connect(pod), traffic: s.Stats, fleet: s.fleet.Join(pod, ordered)}, nil
}

func (a *account) bind(scope reports.Scope) {
	a.scope = scope
	a.reports.Bind(scope)
	if a.use != nil {
		a.fleet.Report(*a.use, scope.PolicyFor)
	}
}

func (a *account) record(message *spec.SidecarMessage) {
	if message.Report != nil {
		a.reports.Report(*message.Report)
	}
	if use := message.Global; use != nil {
		// The copies keep no more than the pool reads.
		a.use = &spec.GlobalUsage{
			Demands: slices.Clone(use.Demands[:min(len(use.Demands), spec.MaxDemands)]),
			Windows: slices.Clone(use.Windows[:min(len(use.Windows), spec.MaxWindows)]),
		}
		a.fleet.Report(*a.use, a.scope.PolicyFor)
	}
	if len(message.Stats) > 0 {
		if workload, alive := a.rules.Workload(a.pod.UID); alive {
			a.traffic.Add(a.pod.UID, workload, message.Stats, a.scope.PolicyFor)
		}
	}
}

// close ends the account. Unless the sidecar has stopped, it may well be enforcing still.
func (a *account) close(serving context.Context, stopped bool) {
	a.fleet.Leave(stopped)
	if stopped {
		a.reports.Leave()
		a.traffic.Forget(a.pod.UID)
		return
	}
	loseAfter(serving, a.reports, reconnectGrace)
}

func loseAfter(serving context.Context, connection *reports.Connection, grace time.Duration) {
	time.AfterFunc(grace, func() {
		switch more := time.Until(connection.ExpectedUntil()); {
		case serving.Err() != nil: // A leader that is stopping cut the stream itself, and must not blame the sidecar in status.
		case more > 0:
			loseAfter(serving, connection, more)
		default:
			connection.Lose()
		}
	})
}
