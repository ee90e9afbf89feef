package webhook

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
)

const (
	defaultMemory = 128 * mebi
	leastMemory   = 32 * mebi
)

// An appetite is what the two containers would like of one resource.
type appetite struct {
	name       corev1.ResourceName
	proxy      size
	capture    size
	leastLimit int64 // below this, no sidecar is better than a starved one
	// limitAlways is false where a limit is set only if the namespace or the pod's class demands one.
	limitAlways bool
}

func appetites(s settings) []appetite {
	cpu := appetite{name: corev1.ResourceCPU, proxy: size{10, 200}, capture: size{10, 100}, leastLimit: 50}
	if s.cpu > 0 {
		cpu.proxy = size{s.cpu, max(s.cpu, cpu.proxy.limit)}
	}
	memory := appetite{
		name: corev1.ResourceMemory, proxy: size{16 * mebi, defaultMemory}, capture: size{16 * mebi, 64 * mebi},
		leastLimit: leastMemory, limitAlways: true,
	}
	if s.memory > 0 {
		memory.proxy.limit = s.memory
	}
	// Exceeding this limit evicts the pod, and logs count towards it: the kubelet keeps 50Mi of them.
	storage := appetite{name: corev1.ResourceEphemeralStorage, proxy: size{0, 128 * mebi}, capture: size{0, 64 * mebi}, leastLimit: 64 * mebi}
	return []appetite{cpu, memory, storage}
}

// sizing is the resources of the two containers.
type sizing struct{ proxy, capture corev1.ResourceRequirements }

// chooseResources returns resources with which the pod is admitted and keeps its QoS class.
// Only a BestEffort pod that asks for resources changes class, and only if it is still admitted.
func chooseResources(pod *corev1.Pod, s settings, ns namespace) (sizing, error) {
	class := qosClass(pod)
	if class == corev1.PodQOSBestEffort && (s.cpu > 0 || s.memory > 0) {
		if chosen, err := resourcesFor(corev1.PodQOSBurstable, pod, s, ns); err == nil {
			return chosen, nil
		}
	}
	return resourcesFor(class, pod, s, ns)
}

func resourcesFor(class corev1.PodQOSClass, pod *corev1.Pod, s settings, ns namespace) (sizing, error) {
	var chosen sizing
	for _, a := range appetites(s) {
		if a.name == corev1.ResourceCPU && class == corev1.PodQOSGuaranteed && s.cpu > 0 {
			a.proxy.limit = s.cpu // the limit becomes the request
		}
		proxy, capture, err := a.fit(newBudget(a.name, pod, class, ns))
		if err != nil {
			return sizing{}, err
		}
		proxy.writeTo(&chosen.proxy, a.name)
		capture.writeTo(&chosen.capture, a.name)
	}
	return chosen, nil
}

// fit returns the most generous sizes that the budget admits.
func (a appetite) fit(b budget) (proxy, capture size, err error) {
	for _, candidate := range a.candidates(b) {
		proxy = b.conform(candidate)
		capture = b.conform(size{min(candidate.request, a.capture.request), min(candidate.limit, a.capture.limit)})
		if err = b.refusal(proxy, capture); err == nil {
			break
		}
	}
	return proxy, capture, err
}

// candidates lists the sidecar's sizes from best to worst. It is never empty.
func (a appetite) candidates(b budget) []size {
	nothing := size{unset, unset}
	if a.name == corev1.ResourceEphemeralStorage {
		if !b.needsLimit() {
			return []size{nothing}
		}
	} else if b.class == corev1.PodQOSBestEffort {
		return []size{nothing}
	}

	var limits []int64
	if a.limitAlways || b.needsLimit() {
		for limit := a.proxy.limit; limit > a.leastLimit; limit /= 2 {
			limits = append(limits, limit)
		}
		limits = append(limits, min(a.leastLimit, a.proxy.limit))
	}
	if !b.needsLimit() {
		// For memory this is the last resort: a pod with no limit of its own would get the
		// sidecar's as its total, which may be under a LimitRange's minimum.
		limits = append(limits, unset)
	}
	var sizes []size
	for _, limit := range limits {
		for _, request := range []int64{a.proxy.request, min(a.proxy.request, a.capture.request), 0} {
			sizes = append(sizes, size{request, limit})
		}
	}
	return sizes
}

// shortfalls names each resource annotation that was not followed.
func (z sizing) shortfalls(s settings) []string {
	var notes []string
	note := func(key string, name corev1.ResourceName, asked, given int64) {
		if asked == 0 || asked == given {
			return
		}
		got := "none"
		if given != unset {
			got = amountText(name, given)
		}
		notes = append(notes, fmt.Sprintf("%s asks for %s, but the sidecar gets %s so that the pod is admitted: "+
			"change it, or the namespace's LimitRanges and quotas", key, amountText(name, asked), got))
	}
	note(v1alpha1.AnnotationProxyCPU, corev1.ResourceCPU, s.cpu, amountIn(z.proxy.Requests, corev1.ResourceCPU))
	note(v1alpha1.AnnotationProxyMemory, corev1.ResourceMemory, s.memory, amountIn(z.proxy.Limits, corev1.ResourceMemory))
	return notes
}

// qosClass is the class that the API server will give the pod.
func qosClass(pod *corev1.Pod) corev1.PodQOSClass {
	var all []corev1.ResourceRequirements
	if resourcehelper.IsPodLevelResourcesSet(pod) {
		all = append(all, *pod.Spec.Resources)
	} else {
		for _, container := range allContainers(pod) {
			all = append(all, container.Resources)
		}
	}
	bestEffort, guaranteed := true, true
	for _, resources := range all {
		for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
			request, limit := amountIn(resources.Requests, name), amountIn(resources.Limits, name)
			bestEffort = bestEffort && request <= 0 && limit <= 0
			guaranteed = guaranteed && limit > 0 && request == limit
		}
	}
	switch {
	case bestEffort:
		return corev1.PodQOSBestEffort
	case guaranteed:
		return corev1.PodQOSGuaranteed
	}
	return corev1.PodQOSBurstable
}
