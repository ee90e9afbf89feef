// Package bypass records an Event on the bypass ConfigMap when the cluster-wide bypass starts, changes or ends.
// The bypass itself does not depend on this controller: package cluster reads the ConfigMap and adds it to every policy.
package bypass

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/internal/cluster"
	"github.com/fusebox-operator/fusebox/internal/telemetry"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// A ConfigMap that two tools fight over gets eventBurst Events at once, and one each eventInterval after that.
const (
	eventBurst    = 10
	eventInterval = time.Minute
)

// reconciler records the bypass's Events on its ConfigMap. An Event on each policy would be a thousand at once.
type reconciler struct {
	client client.Client
	budget *rate.Limiter
	// active is the ConfigMap as its last Event described it, while its bypass is in force.
	active *corev1.ConfigMap
}

// SetupWithManager has the leader record an Event when the bypass starts, changes or ends.
func SetupWithManager(mgr manager.Manager) error {
	ours := predicate.NewPredicateFuncs(func(object client.Object) bool { return client.ObjectKeyFromObject(object) == cluster.BypassKey })
	return builder.ControllerManagedBy(mgr).
		Named("bypass").
		For(&corev1.ConfigMap{}, builder.WithPredicates(ours)).
		Complete(&reconciler{client: mgr.GetClient(), budget: rate.NewLimiter(rate.Every(eventInterval), eventBurst)})
}

func (r *reconciler) Reconcile(ctx context.Context, _ reconcile.Request) (result reconcile.Result, err error) {
	config, bypass := &corev1.ConfigMap{}, cluster.Bypass{}
	if err := r.client.Get(ctx, cluster.BypassKey, config); err == nil {
		bypass = cluster.BypassOf(config)
	} else if !apierrors.IsNotFound(err) {
		return result, err
	}

	now := time.Now()
	switch {
	case bypass.Override.InForce(now):
		r.active = config
		if until := bypass.Override.Until; !until.IsZero() {
			result.RequeueAfter = until.Sub(now)
		}
		err = r.record(ctx, config, corev1.EventTypeWarning, v1alpha1.EventBypassStarted,
			fmt.Sprintf("Every rule but access is off, by the %s. To end it: %s", bypass, cluster.BypassEndCommand()))
	case bypass.Override != nil:
		r.active = nil
		err = r.record(ctx, config, corev1.EventTypeNormal, v1alpha1.EventBypassEnded,
			"The cluster-wide bypass is off: its until, "+bypass.Override.Until.Format(time.RFC3339)+", has passed")
	case r.active != nil:
		err = r.record(ctx, r.active, corev1.EventTypeNormal, v1alpha1.EventBypassEnded,
			"The cluster-wide bypass is off: its ConfigMap was deleted")
		if err == nil {
			r.active = nil
		}
	}
	if err != nil {
		return reconcile.Result{}, fmt.Errorf("recording an Event: %w", err)
	}
	return result, nil
}

func (r *reconciler) record(ctx context.Context, config *corev1.ConfigMap, eventType, reason, message string) error {
	if r.budget.Tokens() < 1 {
		return nil
	}
	recorded, err := telemetry.RecordOnce(ctx, r.client, telemetry.Event{
		Name:  cluster.BypassKey.Name + "." + spec.HashKey([]byte(string(config.UID)+message)).String(),
		About: corev1.ObjectReference{APIVersion: "v1", Kind: "ConfigMap", Namespace: config.Namespace, Name: config.Name, UID: config.UID},
		Type:  eventType, Reason: reason, Message: message,
	})
	if recorded {
		r.budget.Allow()
		log.FromContext(ctx).Info(message)
	}
	return err
}
