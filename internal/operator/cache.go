package operator

import (
	"context"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/internal/cluster"
)

func cacheOptions() cache.Options {
	return cache.Options{
		DefaultTransform: cache.TransformStripManagedFields(),
		ByObject: map[client.Object]cache.ByObject{
			&corev1.Pod{}:                    {Transform: trimPod},
			&corev1.Service{}:                {Transform: trimService},
			&discoveryv1.EndpointSlice{}:     {Transform: trimSlice},
			&v1alpha1.CircuitBreakerPolicy{}: {Transform: trimPolicy},
			&coordinationv1.Lease{}:          only(lease),
			&corev1.ConfigMap{}:              only(cluster.BypassKey),
		},
	}
}

// only watches one object, which is all that the operator's role allows of its kind.
func only(object types.NamespacedName) cache.ByObject {
	return cache.ByObject{
		Namespaces: map[string]cache.Config{object.Namespace: {}},
		Field:      fields.OneTermEqualSelector(metav1.ObjectNameField, object.Name),
	}
}

// warmCache has followers load what the feed needs too, so that a new leader can serve at once.
func warmCache(mgr manager.Manager) error {
	for _, kind := range []client.Object{
		&corev1.Pod{}, &corev1.Service{}, &discoveryv1.EndpointSlice{}, &v1alpha1.CircuitBreakerPolicy{},
		&coordinationv1.Lease{}, &corev1.ConfigMap{},
	} {
		if _, err := mgr.GetCache().GetInformer(context.Background(), kind); err != nil {
			return err
		}
	}
	return nil
}
