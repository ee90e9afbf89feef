package controllers

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/internal/cluster"
	"github.com/fusebox-operator/fusebox/internal/cluster/resolve"
	"github.com/fusebox-operator/fusebox/internal/compile"
	"github.com/fusebox-operator/fusebox/internal/controlplane/reports"
	"github.com/fusebox-operator/fusebox/internal/controlplane/status"
)

const (
	returnPoll = 500 * time.Millisecond
	loadPoll   = 200 * time.Millisecond

	// A sidecar that is not bound to a policy comes and goes without waking it, so a status that
	// depends on such sidecars is looked at again: soon if they are away, and seldom if they are not.
	awayRecheck    = 2 * time.Second
	presentRecheck = 10 * time.Second
)

func (r *policyReconciler) sidecars(entry *ledgerEntry) []reports.Sidecar {
	published := entry.published.Load()
	if published == nil {
		return nil
	}
	return status.Applying(published, r.reports.Sidecars(entry.name))
}

// awaitsReturn keeps a new leader, whose report store starts empty, from calling an open circuit Closed or Idle.
// With a circuit at stake a full count is not enough, because a new pod may have made it up.
func (r *policyReconciler) awaitsReturn(previous *v1alpha1.PolicyStatus, entry *ledgerEntry, returned []reports.Sidecar, now time.Time) bool {
	if entry.inherited == 0 || !r.reports.InGrace(now) {
		return false
	}
	if len(previous.Circuits) > 0 {
		return true
	}
	// To wait for the rest once one has told of a trip would be to go on saying Closed.
	return len(returned) < int(entry.inherited) && !slices.ContainsFunc(returned, func(s reports.Sidecar) bool { return len(s.Report.Circuits) > 0 })
}

// gather collects the facts about a policy. recheck is when to gather again unprompted, or 0 for never.
func (r *policyReconciler) gather(ctx context.Context, policy *v1alpha1.CircuitBreakerPolicy, entry *ledgerEntry,
	sidecars []reports.Sidecar, now time.Time,
) (facts *status.Facts, recheck time.Duration, err error) {
	facts = &status.Facts{Policy: policy, Invalid: entry.invalid, Published: entry.published.Load(), Sidecars: sidecars, Bypass: r.rules.Bypass()}
	if facts.Published == nil {
		return facts, 0, nil
	}
	match := &facts.Published.Match
	if facts.Services, err = r.namedServices(ctx, match); err != nil {
		return nil, 0, fmt.Errorf("reading Services: %w", err)
	}
	if facts.Fallbacks, err = r.fallbackServices(ctx, facts.Published); err != nil {
		return nil, 0, fmt.Errorf("reading fallback Services: %w", err)
	}
	if match.Server {
		return facts, r.gatherTargets(facts, entry, now), nil
	}
	return facts, r.gatherCallers(facts, entry, now), nil
}

func (r *policyReconciler) namedServices(ctx context.Context, match *resolve.Policy) ([]resolve.Service, error) {
	target := &match.Target
	if target.Host != "" {
		return nil, nil
	}
	if target.Services == nil {
		var service corev1.Service
		if err := r.client.Get(ctx, client.ObjectKey{Namespace: target.Namespace, Name: target.Service}, &service, client.UnsafeDisableDeepCopy); err != nil {
			return nil, client.IgnoreNotFound(err)
		}
		return []resolve.Service{cluster.ServiceOf(&service)}, nil
	}

	var list corev1.ServiceList
	err := r.client.List(ctx, &list, client.InNamespace(target.Namespace),
		client.MatchingLabelsSelector{Selector: target.Services}, client.UnsafeDisableDeepCopy)
	if err != nil {
		return nil, err
	}
	services := make([]resolve.Service, len(list.Items))
	for i := range list.Items {
		services[i] = cluster.ServiceOf(&list.Items[i])
	}
	slices.SortFunc(services, func(a, b resolve.Service) int { return cmp.Compare(a.Name, b.Name) })
	return services, nil
}

func (r *policyReconciler) fallbackServices(ctx context.Context, published *compile.Result) (map[string]resolve.Service, error) {
	services := map[string]resolve.Service{}
	for _, fallback := range cluster.FallbackServices(&published.Rules) {
		var service corev1.Service
		err := r.client.Get(ctx, client.ObjectKey{Namespace: published.Match.Namespace, Name: fallback.Name}, &service)
		if client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		if err == nil {
			services[fallback.Name] = cluster.ServiceOf(&service)
		}
	}
	return services, nil
}

// rival returns the name of the most senior policy that wins some of this one's calls by age or name alone.
func (r *policyReconciler) rival(match *resolve.Policy, named []resolve.Service) string {
	callers := sync.OnceValue(func() (callers []resolve.Caller) {
		for pod := range r.pods.callers(match, false) {
			callers = append(callers, pod.Caller)
		}
		return callers
	})
	winner := match
	r.ledger.eachIn(match.Namespace, func(_ *ledgerEntry, other *compile.Result) {
		if match.MayTie(&other.Match) && resolve.Seniority(&other.Match, winner) < 0 && match.Ties(&other.Match, named, callers) {
			winner = &other.Match
		}
	})
	if winner == match {
		return ""
	}
	return winner.Name
}
