package webhook

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"
)

// quotaRoom is what one ResourceQuota has left of one resource's requests or limits.
type quotaRoom struct {
	quota    string
	key      corev1.ResourceName
	ofLimits bool
	left     int64
}

func roomInQuotas(name corev1.ResourceName, pod *corev1.Pod, class corev1.PodQOSClass, quotas []corev1.ResourceQuota) []quotaRoom {
	var rooms []quotaRoom
	for _, quota := range quotas {
		if !quotaCovers(quota.Spec, pod, class) {
			continue
		}
		for _, key := range []corev1.ResourceName{name, "requests." + name, "limits." + name} {
			// Admission reads the status, which the spec may replace at any moment.
			for _, limits := range []corev1.ResourceList{quota.Status.Hard, quota.Spec.Hard} {
				hard, listed := limits[key]
				if !listed {
					continue
				}
				left := amountOf(name, hard) - amountOf(name, quota.Status.Used[key])
				rooms = append(rooms, quotaRoom{quota.Name, key, key == "limits."+name, max(left, 0)})
			}
		}
	}
	return rooms
}

func (q quotaRoom) of(s size) int64 {
	if q.ofLimits {
		return s.limit
	}
	return s.request
}

func (q quotaRoom) refusal(name corev1.ResourceName, pod *corev1.Pod, charged size) error {
	if q.of(charged) > q.left {
		return fmt.Errorf("ResourceQuota %s has too little %s left for the pod with the sidecar: raise it", q.quota, q.key)
	}
	if name == corev1.ResourceEphemeralStorage || resourcehelper.IsPodLevelResourcesSet(pod) {
		return nil
	}
	for _, container := range allContainers(pod) {
		if q.of(size{amountIn(container.Resources.Requests, name), amountIn(container.Resources.Limits, name)}) == unset {
			return fmt.Errorf("ResourceQuota %s needs %s on every container: set it on the pod's own", q.quota, q.key)
		}
	}
	return nil
}

func quotaCovers(quota corev1.ResourceQuotaSpec, pod *corev1.Pod, class corev1.PodQOSClass) bool {
	var scopes []corev1.ScopedResourceSelectorRequirement
	for _, name := range quota.Scopes {
		scopes = append(scopes, corev1.ScopedResourceSelectorRequirement{ScopeName: name, Operator: corev1.ScopeSelectorOpExists})
	}
	if quota.ScopeSelector != nil {
		scopes = append(scopes, quota.ScopeSelector.MatchExpressions...)
	}
	for _, scope := range scopes {
		if !inScope(scope, pod, class) {
			return false
		}
	}
	return true
}

func inScope(scope corev1.ScopedResourceSelectorRequirement, pod *corev1.Pod, class corev1.PodQOSClass) bool {
	switch scope.ScopeName {
	case corev1.ResourceQuotaScopeTerminating:
		return pod.Spec.ActiveDeadlineSeconds != nil
	case corev1.ResourceQuotaScopeNotTerminating:
		return pod.Spec.ActiveDeadlineSeconds == nil
	case corev1.ResourceQuotaScopeBestEffort:
		return class == corev1.PodQOSBestEffort
	case corev1.ResourceQuotaScopeNotBestEffort:
		return class != corev1.PodQOSBestEffort
	case corev1.ResourceQuotaScopePriorityClass:
		return hasPriority(scope, pod.Spec.PriorityClassName)
	case corev1.ResourceQuotaScopeCrossNamespacePodAffinity:
		return hasCrossNamespaceAffinity(pod.Spec.Affinity)
	}
	return false
}

func hasPriority(scope corev1.ScopedResourceSelectorRequirement, priorityClass string) bool {
	switch scope.Operator {
	case corev1.ScopeSelectorOpIn:
		return slices.Contains(scope.Values, priorityClass)
	case corev1.ScopeSelectorOpNotIn:
		return !slices.Contains(scope.Values, priorityClass)
	case corev1.ScopeSelectorOpDoesNotExist:
		return priorityClass == ""
	}
	return priorityClass != ""
}

func hasCrossNamespaceAffinity(affinity *corev1.Affinity) bool {
	if affinity == nil {
		return false
	}
	for _, rules := range []*corev1.PodAffinity{affinity.PodAffinity, (*corev1.PodAffinity)(affinity.PodAntiAffinity)} {
		if rules == nil {
			continue
		}
		terms := slices.Clone(rules.RequiredDuringSchedulingIgnoredDuringExecution)
		for _, preferred := range rules.PreferredDuringSchedulingIgnoredDuringExecution {
			terms = append(terms, preferred.PodAffinityTerm)
		}
		if slices.ContainsFunc(terms, func(t corev1.PodAffinityTerm) bool { return len(t.Namespaces) > 0 || t.NamespaceSelector != nil }) {
			return true
		}
	}
	return false
}
