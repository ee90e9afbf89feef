package doctor

import (
	"context"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// networkPolicies only sharpens a cure, so a user who may not list them gets none.
func (e *exam) networkPolicies(ctx context.Context, namespace string) []networkingv1.NetworkPolicy {
	var list networkingv1.NetworkPolicyList
	_ = e.API.List(ctx, &list, client.InNamespace(namespace))
	return list.Items
}

func (e *exam) networkPolicyOnOperator(ctx context.Context) string {
	pod := &metav1.ObjectMeta{Namespace: system, Labels: map[string]string{"app.kubernetes.io/name": operator.Name}}
	return isolating(e.networkPolicies(ctx, system), pod, networkingv1.PolicyTypeIngress, "fusebox-operator")
}

// isolating names a NetworkPolicy that restricts a pod's traffic one way, unless the one that Fusebox ships for that is there too.
func isolating(policies []networkingv1.NetworkPolicy, pod *metav1.ObjectMeta, way networkingv1.PolicyType, shipped string) (name string) {
	for i := range policies {
		policy := &policies[i]
		selector, err := metav1.LabelSelectorAsSelector(&policy.Spec.PodSelector)
		if err != nil || policy.Namespace != pod.Namespace || !slices.Contains(policy.Spec.PolicyTypes, way) || !selector.Matches(labels.Set(pod.Labels)) {
			continue
		}
		if policy.Name == shipped {
			return ""
		}
		name = client.ObjectKeyFromObject(policy).String()
	}
	return name
}
