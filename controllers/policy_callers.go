package controllers

import (
	"net/netip"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/fusebox-operator/fusebox/internal/cluster/resolve"
	"github.com/fusebox-operator/fusebox/internal/controlplane/reports"
	"github.com/fusebox-operator/fusebox/internal/controlplane/status"
)

// gatherCallers adds the facts about a Caller policy's pods.
func (r *policyReconciler) gatherCallers(facts *status.Facts, entry *ledgerEntry, now time.Time) (recheck time.Duration) {
	match := &facts.Published.Match
	// This is set before the pods are read, so that no change falls between the two.
	crowded := match.Target.Host != "" && r.rules.Crowded(match.Namespace)
	entry.watchesPods.Store(len(facts.Sidecars) == 0 || match.Callers != nil || crowded)
	if crowded {
		facts.LeftOut = r.leftOut(match)
	}
	facts.Uncaptured = r.pods.uncaptured(match)
	facts.Rival = r.rival(match, facts.Services)
	if entry.inherited > 0 {
		facts.Missing = r.missing(entry, match, len(facts.Sidecars))
		// One that returned since the first reading is no longer missing, and must not be left out of both.
		facts.Sidecars = r.sidecars(entry)
	}
	facts.EjectedPods = r.ejectedPods(match.Namespace, facts.Sidecars)
	if len(facts.Sidecars) == 0 {
		facts.Pods = r.sumUpPods(match, now)
	}
	if status.HasEntrance(&facts.Published.Rules) {
		facts.NoEntrance = r.withoutInbound(match, facts.Sidecars)
	}
	switch {
	case facts.Missing > 0 || facts.Pods.Running > 0 && (facts.Pods.Connected == 0 || r.reports.InGrace(now)):
		recheck = awayRecheck
	case facts.Pods.Running > 0:
		recheck = presentRecheck
	}
	return recheck
}

func (r *policyReconciler) ejectedPods(namespace string, sidecars []reports.Sidecar) map[netip.Addr]string {
	names := map[netip.Addr]string{}
	for i := range sidecars {
		for _, ejected := range sidecars[i].Report.Ejected {
			if pod := r.rules.PodAt(ejected.Endpoint.Addr()); pod.Namespace == namespace {
				names[ejected.Endpoint.Addr()] = pod.Name
			}
		}
	}
	return names
}

func (r *policyReconciler) leftOut(match *resolve.Policy) (pods int) {
	// Replicas get the same answer, and each answer sorts all of the namespace's host policies.
	answers := map[string]bool{}
	for pod := range r.pods.callers(match, false) {
		kind := labels.Set(pod.Labels).String()
		if _, known := answers[kind]; !known && pod.injected {
			answers[kind] = r.rules.LeavesOut(pod.Caller, match.Key())
		}
		if pod.injected && answers[kind] {
			pods++
		}
	}
	return pods
}

// missing counts the inherited sidecars that have not returned. Status does not say who they all were,
// so any running sidecar that could have been one, and is not connected, counts.
func (r *policyReconciler) missing(entry *ledgerEntry, match *resolve.Policy, returned int) int32 {
	var missing int32
	if absent := int(entry.inherited) - returned; absent > 0 {
		for pod := range r.pods.callers(match, match.ClusterWide()) {
			if pod.injected && pod.running && !r.reports.Connected(pod.uid) {
				missing++
			}
			if int(missing) == absent {
				break // Or with thousands away, each policy would read every pod of the cluster.
			}
		}
	}
	if missing == 0 {
		entry.inherited = 0
	}
	return missing
}

func (r *policyReconciler) sumUpPods(match *resolve.Policy, now time.Time) status.Pods {
	var sum status.Pods
	inGrace := r.reports.InGrace(now)
	for pod := range r.pods.callers(match, false) {
		sum.Total++
		if !pod.injected {
			continue
		}
		sum.Injected++
		sum.SkipLists = append(sum.SkipLists, pod.skipList)
		if pod.captureFailure != "" {
			sum.Uncaptured++
			sum.CaptureFailure = max(sum.CaptureFailure, pod.Name+": "+pod.captureFailure) // Any will do, if it is always the same one.
		}
		sum.CapturedPorts = append(sum.CapturedPorts, pod.capturedPorts...)
		if pod.running {
			sum.Running++
			if inGrace || r.reports.Connected(pod.uid) {
				sum.Connected++
			}
		}
	}
	return sum
}

// withoutInbound counts the policy's sidecars that capture no inbound port. Before any has called, it counts
// the injected pods that might, if that is so of them all.
func (r *policyReconciler) withoutInbound(match *resolve.Policy, sidecars []reports.Sidecar) (pods int) {
	for i := range sidecars {
		if pod := r.pods.get(sidecars[i].Namespace, sidecars[i].Name); pod != nil && !pod.inbound {
			pods++
		}
	}
	if len(sidecars) > 0 {
		return pods
	}
	for pod := range r.pods.callers(match, false) {
		if pod.inbound {
			return 0
		}
		if pod.injected {
			pods++
		}
	}
	return pods
}
