package webhook

import (
	"fmt"
	"math"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"
)

// A size is a request and a limit of one resource. Either may be unset.
type size struct{ request, limit int64 }

// A budget is all that admission will demand of one resource of one pod.
type budget struct {
	name   corev1.ResourceName
	pod    *corev1.Pod
	class  corev1.PodQOSClass // of the pod once injected
	bounds []bound
	quotas []quotaRoom
}

// A bound is one item of a LimitRange, for one resource.
type bound struct {
	source       string
	wholePod     bool
	min, max     int64
	milliRatio   int64
	defaultLimit bool
}

func newBudget(name corev1.ResourceName, pod *corev1.Pod, class corev1.PodQOSClass, ns namespace) budget {
	b := budget{name: name, pod: pod, class: class, quotas: roomInQuotas(name, pod, class, ns.quotas)}
	for _, limitRange := range ns.limitRanges {
		for _, item := range limitRange.Spec.Limits {
			if item.Type != corev1.LimitTypeContainer && item.Type != corev1.LimitTypePod {
				continue
			}
			next := bound{
				source: "LimitRange " + limitRange.Name, wholePod: item.Type == corev1.LimitTypePod,
				min: amountIn(item.Min, name), max: amountIn(item.Max, name), milliRatio: unset,
				defaultLimit: amountIn(item.Default, name) != unset,
			}
			if ratio, listed := item.MaxLimitRequestRatio[name]; listed {
				next.milliRatio = amountOf(corev1.ResourceCPU, ratio)
			}
			b.bounds = append(b.bounds, next)
		}
	}
	return b
}

// needsLimit reports whether a container without a limit would be refused, given a default that
// nobody checked against its request, or let out from under the pod's maximum.
func (b budget) needsLimit() bool {
	needed := b.class == corev1.PodQOSGuaranteed && b.name != corev1.ResourceEphemeralStorage && !b.hasPodLevel()
	for _, bound := range b.bounds {
		needed = needed || bound.defaultLimit || bound.max != unset || bound.milliRatio != unset
	}
	for _, quota := range b.quotas {
		needed = needed || quota.ofLimits && b.name != corev1.ResourceEphemeralStorage
	}
	return needed
}

func (b budget) hasPodLevel() bool { return resourcehelper.IsPodLevelResourcesSet(b.pod) }

// conform returns the nearest size to s that one container may have.
func (b budget) conform(s size) size {
	for _, bound := range b.bounds {
		if bound.wholePod {
			continue
		}
		s.request = max(s.request, bound.min)
		if s.limit != unset {
			s.limit = max(s.limit, bound.min)
		}
		if bound.max != unset {
			s.limit = min(s.limit, bound.max)
		}
	}
	if s.limit == unset {
		return s
	}
	if podLevel := b.pod.Spec.Resources; podLevel != nil && amountIn(podLevel.Limits, b.name) != unset {
		s.limit = min(s.limit, amountIn(podLevel.Limits, b.name))
	}
	// Keeping each container within the pod's ratio keeps their sum within it.
	for _, bound := range b.bounds {
		if bound.milliRatio > 0 {
			s.request = max(s.request, (s.limit*1000+bound.milliRatio-1)/bound.milliRatio)
			if bound.exceedsRatio(s) {
				s.request++
			}
		}
	}
	s.request = min(s.request, s.limit)
	if b.class == corev1.PodQOSGuaranteed && !b.hasPodLevel() {
		s.request = s.limit
	}
	return s
}

// refusal says why the pod would be refused with containers of these sizes, or is nil.
func (b budget) refusal(proxy, capture size) error {
	injected := &corev1.Pod{Spec: b.pod.Spec}
	injected.Spec.InitContainers = []corev1.Container{{RestartPolicy: new(corev1.ContainerRestartPolicyAlways)}}
	injected.Spec.InitContainers = append(append(injected.Spec.InitContainers, b.pod.Spec.InitContainers...), corev1.Container{})
	proxy.writeTo(&injected.Spec.InitContainers[0].Resources, b.name)
	capture.writeTo(&injected.Spec.InitContainers[len(injected.Spec.InitContainers)-1].Resources, b.name)

	total := b.total(injected, resourcehelper.PodResourcesOptions{ExcludeOverhead: true})
	for _, bound := range b.bounds {
		allowed := bound.allows(total)
		if !bound.wholePod {
			allowed = bound.allows(proxy) && bound.allows(capture)
		}
		if !allowed || b.starves(bound.max) {
			return fmt.Errorf("%s leaves the sidecar too little %s: widen it, or give the pod's own containers less", bound.source, b.name)
		}
	}

	if podLevel := b.pod.Spec.Resources; podLevel != nil {
		containers := b.total(injected, resourcehelper.PodResourcesOptions{ExcludeOverhead: true, SkipPodLevelResources: true})
		for _, ceiling := range []int64{amountIn(podLevel.Requests, b.name), amountIn(podLevel.Limits, b.name)} {
			if ceiling != unset && containers.request > ceiling || b.starves(amountIn(podLevel.Limits, b.name)) {
				return fmt.Errorf("the pod's spec.resources leave the sidecar too little %s: raise them", b.name)
			}
		}
	}

	charged := b.total(injected, resourcehelper.PodResourcesOptions{})
	for _, quota := range b.quotas {
		if err := quota.refusal(b.name, injected, charged); err != nil {
			return err
		}
	}
	return nil
}

// starves reports whether a sidecar held to this limit would be killed for want of memory.
func (b budget) starves(limit int64) bool {
	return b.name == corev1.ResourceMemory && limit != unset && limit < leastMemory
}

func (b budget) total(pod *corev1.Pod, options resourcehelper.PodResourcesOptions) size {
	return size{amountIn(resourcehelper.PodRequests(pod, options), b.name), amountIn(resourcehelper.PodLimits(pod, options), b.name)}
}

func (b bound) allows(s size) bool {
	belowMin := b.min != unset && (s.request < b.min || s.limit != unset && s.limit < b.min)
	aboveMax := b.max != unset && (s.limit == unset || s.limit > b.max || s.request > b.max)
	return !belowMin && !aboveMax && !b.exceedsRatio(s)
}

// exceedsRatio divides in floating point because the API server does, and so refuses some exact ratios.
func (b bound) exceedsRatio(s size) bool {
	if b.milliRatio == unset {
		return false
	}
	observed := math.Inf(1)
	if s.request > 0 && s.limit > 0 {
		observed = float64(s.limit) / float64(s.request)
	}
	return observed*1000 > float64(b.milliRatio)
}

func (s size) writeTo(resources *corev1.ResourceRequirements, name corev1.ResourceName) {
	write := func(list *corev1.ResourceList, amount int64) {
		if amount == unset {
			return
		}
		if *list == nil {
			*list = corev1.ResourceList{}
		}
		(*list)[name] = quantityOf(name, amount)
	}
	write(&resources.Requests, s.request)
	write(&resources.Limits, s.limit)
}
