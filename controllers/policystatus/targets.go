package policystatus

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/fusebox-operator/fusebox/internal/controlplane/status"
)

// gatherTargets adds the facts about a Server policy's pods. The cluster store announces each change to
// those, so the policy reads no other pod, and no other pod wakes it.
func (r *reconciler) gatherTargets(facts *status.Facts, state *policyState, now time.Time) (recheck time.Duration) {
	match := &facts.Published.Match
	r.states.setWatchesPods(state.name, false)
	facts.Reach = r.cluster.Reach(match.Key())
	facts.Rival = cmp.Or(r.rival(match, facts.Services), facts.Reach.Rival)

	disconnected := map[types.UID]bool{}
	for _, pod := range facts.Reach.Pods {
		if status.Protects(pod) && !pod.Terminating && !r.reports.Connected(pod.UID) {
			disconnected[pod.UID] = true
		}
	}
	// The reports are read second, so that a sidecar that connects in between is not taken for absent.
	known := r.sidecars(facts)
	for i := range known {
		delete(disconnected, known[i].UID)
	}
	facts.Sidecars = status.Protecting(facts.Reach.Pods, known)

	// An absent sidecar that an earlier leader counted still has its rules. Any other may never have had them.
	facts.Missing = max(min(state.expectedSidecars-int32(len(facts.Sidecars)), int32(len(disconnected))), 0)
	if facts.Missing > 0 {
		return 0
	}
	state.expectedSidecars = 0
	if len(disconnected) > 0 && r.reports.InFailoverGrace(now) {
		return disconnectedRecheck
	}
	facts.Unreachable = disconnected
	return 0
}
