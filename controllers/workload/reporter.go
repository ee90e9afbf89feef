package workload

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/fusebox-operator/fusebox/internal/telemetry"
)

// +kubebuilder:rbac:groups="",resources=pods;namespaces,verbs=get;list;watch

// A reporter gives each unprotected pod one Warning Event.
type reporter struct{ client client.Client }

func (r *reporter) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	var pod corev1.Pod
	if err := r.client.Get(ctx, request.NamespacedName, &pod); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	// If the cache has yet to see the namespace, its arrival brings the pod back here.
	namespace, err := readNamespace(ctx, r.client, pod.Namespace)
	if err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	found := findingFor(&pod, namespace.Labels)
	if found == (finding{}) {
		return reconcile.Result{}, nil
	}

	_, err = telemetry.RecordOnce(ctx, r.client, telemetry.Event{
		Name:  fmt.Sprintf("fusebox.%s.%s", pod.UID, strings.ToLower(found.reason)),
		About: corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Type:  corev1.EventTypeWarning, Reason: found.reason, Message: found.message,
	})
	return reconcile.Result{}, err
}

func (r *reporter) podsIn(ctx context.Context, namespace client.Object) []reconcile.Request {
	var pods corev1.PodList
	if err := r.client.List(ctx, &pods, client.InNamespace(namespace.GetName()), client.UnsafeDisableDeepCopy); err != nil {
		log.FromContext(ctx).Error(err, "Listing pods failed", "namespace", namespace.GetName())
	}
	requests := make([]reconcile.Request, len(pods.Items))
	for i := range pods.Items {
		requests[i].NamespacedName = client.ObjectKeyFromObject(&pods.Items[i])
	}
	return requests
}

func readNamespace(ctx context.Context, reader client.Reader, name string) (*metav1.PartialObjectMetadata, error) {
	namespace := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"}}
	err := reader.Get(ctx, client.ObjectKey{Name: name}, namespace)
	return namespace, err
}
