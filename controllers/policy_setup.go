package controllers

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/internal/cluster"
	"github.com/fusebox-operator/fusebox/internal/cluster/resolve"
	"github.com/fusebox-operator/fusebox/internal/compile"
	"github.com/fusebox-operator/fusebox/internal/controlplane/reports"
	"github.com/fusebox-operator/fusebox/internal/injection"
	"github.com/fusebox-operator/fusebox/internal/telemetry"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

const (
	// policyWorkers is enough that a few slow status writes do not hold up publishing.
	policyWorkers = 8
	// Changes that come in crowds wait this long, so that one pass takes them all.
	reportBatch = 100 * time.Millisecond
	podBatch    = 500 * time.Millisecond
)

type policyQueue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// SetupPolicy adds the policy reconciler to a manager. It runs on the leader only.
func SetupPolicy(mgr manager.Manager, ruleStore *cluster.Store, reportStore *reports.Store) error {
	events, err := telemetry.NewRecorder(mgr, "fusebox.dev/operator")
	if err != nil {
		return err
	}
	r := &policyReconciler{
		client:  mgr.GetClient(),
		events:  events,
		rules:   ruleStore,
		reports: reportStore,
		ledger:  &ledger{byNamespace: map[string]map[string]*ledgerEntry{}},
		pods:    &podTable{byNamespace: map[string]map[string]*callerPod{}},
	}
	return builder.ControllerManagedBy(mgr).
		Named("policy").
		For(&v1alpha1.CircuitBreakerPolicy{}).
		Watches(&corev1.Service{}, handler.EnqueueRequestsFromMapFunc(r.policiesNaming)).
		WatchesRawSource(source.Kind(mgr.GetCache(), &corev1.Pod{}, r.podHandler())).
		WatchesRawSource(source.Func(r.watchStores)).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: policyWorkers,
			// The default backoff grows to 16 minutes, which would leave a status stale long after the API server is back.
			RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](100*time.Millisecond, 5*time.Second),
		}).
		Complete(r)
}

// watchStores runs before the first pass, so it is also where the reconciler learns of its queue.
func (r *policyReconciler) watchStores(_ context.Context, queue policyQueue) error {
	r.queue = queue
	r.line = newWriteLine(func(policy types.NamespacedName) { queue.Add(reconcile.Request{NamespacedName: policy}) })
	r.reports.OnChange(func(policy types.NamespacedName) {
		queue.AddAfter(reconcile.Request{NamespacedName: policy}, reportBatch)
	})
	r.rules.OnChange(func(change cluster.Change) {
		for _, policy := range change.ServerPolicies {
			queue.AddAfter(reconcile.Request{NamespacedName: policy}, podBatch)
		}
		if change.Bypass {
			for _, policy := range r.ledger.names() {
				queue.Add(reconcile.Request{NamespacedName: policy})
			}
		}
	})
	return nil
}

func (r *policyReconciler) policiesNaming(_ context.Context, object client.Object) []reconcile.Request {
	service := &resolve.Service{Namespace: object.GetNamespace(), Name: object.GetName(), Labels: object.GetLabels()}
	var requests []reconcile.Request
	r.ledger.eachPublished(func(entry *ledgerEntry, published *compile.Result) {
		fallsBack := entry.name.Namespace == service.Namespace &&
			slices.ContainsFunc(cluster.FallbackServices(&published.Rules), func(f *spec.FallbackService) bool { return f.Name == service.Name })
		if fallsBack || published.Match.Names(service) {
			requests = append(requests, reconcile.Request{NamespacedName: entry.name})
		}
	})
	return requests
}

func (r *policyReconciler) podHandler() handler.TypedEventHandler[*corev1.Pod, reconcile.Request] {
	wakeIf := func(changed bool, pod *corev1.Pod, queue policyQueue) {
		if !changed {
			return
		}
		r.ledger.eachIn(pod.Namespace, func(entry *ledgerEntry, _ *compile.Result) {
			if entry.watchesPods.Load() || injection.CaptureFailureOf(pod).Permanent {
				queue.AddAfter(reconcile.Request{NamespacedName: entry.name}, podBatch)
			}
		})
	}
	return handler.TypedFuncs[*corev1.Pod, reconcile.Request]{
		CreateFunc: func(_ context.Context, e event.TypedCreateEvent[*corev1.Pod], queue policyQueue) {
			wakeIf(r.pods.set(e.Object), e.Object, queue)
		},
		UpdateFunc: func(_ context.Context, e event.TypedUpdateEvent[*corev1.Pod], queue policyQueue) {
			wakeIf(r.pods.set(e.ObjectNew), e.ObjectNew, queue)
		},
		DeleteFunc: func(_ context.Context, e event.TypedDeleteEvent[*corev1.Pod], queue policyQueue) {
			wakeIf(r.pods.remove(e.Object), e.Object, queue)
		},
	}
}

// wakeRivals has the policies that a published or withdrawn one may conflict with, or crowd out, looked at again.
func (r *policyReconciler) wakeRivals(changed *compile.Result) {
	if changed == nil {
		return
	}
	r.ledger.eachIn(changed.Match.Namespace, func(entry *ledgerEntry, other *compile.Result) {
		if changed.Match.MayTie(&other.Match) {
			r.queue.Add(reconcile.Request{NamespacedName: entry.name})
		} else if changed.Match.Target.Host != "" && other.Match.Target.Host != "" {
			r.queue.AddAfter(reconcile.Request{NamespacedName: entry.name}, podBatch)
		}
	})
}
