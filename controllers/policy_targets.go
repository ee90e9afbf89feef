package controllers

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/fusebox-operator/fusebox/internal/controlplane/status"
)

// gatherTargets adds the facts about a Server policy's pods. The rule store announces each change to
// those, so it reads no other pod, and no other pod wakes it.
func (r *policyReconciler) gatherTargets(facts *status.Facts, entry *ledgerEntry, now time.Time) (recheck time.Duration) {
	match := &facts.Published.Match
	entry.watchesPods.Store(false)
	facts.Reach = r.rules.Reach(match.Key())
	facts.Rival = cmp.Or(r.rival(match, facts.Services), facts.Reach.Rival)

	away := map[types.UID]bool{}
	for _, pod := range facts.Reach.Pods {
		if status.Protects(pod) && !pod.Terminating && !r.reports.Connected(pod.UID) {
			away[pod.UID] = true
		}
	}
	// These are read second, so that a sidecar that connects in between is not taken for absent.
	known := r.sidecars(entry)
	for i := range known {
		delete(away, known[i].UID)
	}
	facts.Sidecars = status.Protecting(facts.Reach.Pods, known)

	// An absent sidecar that an earlier leader counted still has its rules. Any other may never have had them.
	facts.Missing = max(min(entry.inherited-int32(len(facts.Sidecars)), int32(len(away))), 0)
	if facts.Missing > 0 {
		return 0
	}
	entry.inherited = 0
	if len(away) > 0 && r.reports.InGrace(now) {
		return awayRecheck
	}
	facts.Unreachable = away
	return 0
}
