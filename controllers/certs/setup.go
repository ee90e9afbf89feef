package certs

import (
	"context"
	"fmt"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

// Options says where the CAs are kept and how they change.
type Options struct {
	Namespace string
	// Overlap is how long a CA is trusted before it signs, and after it stops.
	Overlap time.Duration
}

// SetupWithManager keeps authority, the Secret and the webhook configuration in agreement, on every replica.
func SetupWithManager(mgr manager.Manager, authority *Authority, options Options) error {
	if options.Overlap < MinOverlap {
		return fmt.Errorf("the CA overlap is %s, too short for sidecars to learn a new CA: use %s or more", options.Overlap, MinOverlap)
	}
	// Each watch names its one object, which is all that RBAC allows.
	// The cache is wrapped in a Cluster because the manager would start a bare cache only on the leader.
	own, err := cluster.New(mgr.GetConfig(), func(o *cluster.Options) {
		o.HTTPClient, o.Scheme = mgr.GetHTTPClient(), mgr.GetScheme()
		o.Cache.ByObject = map[client.Object]cache.ByObject{
			&corev1.Secret{}: {
				Namespaces: map[string]cache.Config{options.Namespace: {}},
				Field:      fields.OneTermEqualSelector(metav1.ObjectNameField, SecretName),
			},
			&admissionv1.MutatingWebhookConfiguration{}: {Field: fields.OneTermEqualSelector(metav1.ObjectNameField, WebhookName)},
		}
	})
	if err != nil {
		return err
	}
	if err := mgr.Add(own); err != nil {
		return err
	}
	request := reconcile.Request{NamespacedName: types.NamespacedName{Namespace: options.Namespace, Name: SecretName}}
	enqueue := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request {
		return []reconcile.Request{request}
	})
	return builder.ControllerManagedBy(mgr).
		Named("certs").
		WithOptions(controller.Options{
			NeedLeaderElection: new(false),
			RateLimiter:        workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](lostRaceDelay, maxRetryDelay),
		}).
		WatchesRawSource(source.Kind[client.Object](own.GetCache(), &corev1.Secret{}, enqueue)).
		WatchesRawSource(source.Kind[client.Object](own.GetCache(), &admissionv1.MutatingWebhookConfiguration{}, enqueue)).
		WatchesRawSource(source.Func(func(_ context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
			queue.Add(request) // on a first install there is no Secret to raise an event
			return nil
		})).
		Complete(&reconciler{Options: options, authority: authority, writer: mgr.GetClient(), reader: mgr.GetAPIReader()})
}
