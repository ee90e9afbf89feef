package webhook

import (
	"fmt"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"
)

// A size is a request and a limit of one resource. Either may be unset.
type size struct{ request, limit int64 }

// constraints are what LimitRanges, ResourceQuotas and spec.resources demand of one resource, such as CPU, in one pod.
type constraints struct {
	name        corev1.ResourceName
	pod         *corev1.Pod
	class       corev1.PodQOSClass // of the pod once injected
	limitRanges []limitRangeItem
	quotas      []quotaHeadroom
}

// A limitRangeItem is what one item of a LimitRange demands of one resource.
type limitRangeItem struct {
	source       string
	wholePod     bool
	min, max     int64
	milliRatio   int64
	defaultLimit bool
}

func newConstraints(name corev1.ResourceName, pod *corev1.Pod, class corev1.PodQOSClass, ns namespaceRules) constraints {
	c := constraints{name: name, pod: pod, class: class, quotas: headroomInQuotas(name, pod, class, ns.quotas)}
	for _, limitRange := range ns.limitRanges {
		for _, item := range limitRange.Spec.Limits {
			if item.Type != corev1.LimitTypeContainer && item.Type != corev1.LimitTypePod {
				continue
			}
			next := limitRangeItem{
				source: "LimitRange " + limitRange.Name, wholePod: item.Type == corev1.LimitTypePod,
				min: amountIn(item.Min, name), max: amountIn(item.Max, name), milliRatio: unset,
				defaultLimit: amountIn(item.Default, name) != unset,
			}
			if ratio, listed := item.MaxLimitRequestRatio[name]; listed {
				next.milliRatio = amountOf(corev1.ResourceCPU, ratio)
			}
			c.limitRanges = append(c.limitRanges, next)
		}
	}
	return c
}

// needsLimit reports whether the sidecar must state a limit. Without one it would be refused, would change the
// pod's QoS class, would escape the pod's maximum, or would get a default limit that may be below its request.
func (c constraints) needsLimit() bool {
	byLimitRange := slices.ContainsFunc(c.limitRanges, func(item limitRangeItem) bool {
		return item.defaultLimit || item.max != unset || item.milliRatio != unset
	})
	if c.name == corev1.ResourceEphemeralStorage {
		return byLimitRange // Storage plays no part in the QoS class, and a quota lets a container leave it out.
	}
	byQuota := slices.ContainsFunc(c.quotas, func(quota quotaHeadroom) bool { return quota.ofLimits })
	return byLimitRange || byQuota || c.guaranteedByContainers()
}

// guaranteedByContainers reports whether the pod stays Guaranteed only if every container's request equals its limit.
func (c constraints) guaranteedByContainers() bool {
	return c.class == corev1.PodQOSGuaranteed && !resourcehelper.IsPodLevelResourcesSet(c.pod)
}

// clamp returns the nearest size to s that one container may have.
func (c constraints) clamp(s size) size {
	for _, item := range c.limitRanges {
		if item.wholePod {
			continue
		}
		s.request = max(s.request, item.min)
		if s.limit != unset {
			s.limit = max(s.limit, item.min)
		}
		if item.max != unset {
			s.limit = min(s.limit, item.max)
		}
	}
	if s.limit == unset {
		return s
	}
	if podLevel := c.pod.Spec.Resources; podLevel != nil && amountIn(podLevel.Limits, c.name) != unset {
		s.limit = min(s.limit, amountIn(podLevel.Limits, c.name))
	}
	// Keeping each container within the pod's ratio keeps their sum within it.
	for _, item := range c.limitRanges {
		if item.milliRatio > 0 {
			s.request = max(s.request, (s.limit*1000+item.milliRatio-1)/item.milliRatio)
			if item.exceedsRatio(s) {
				s.request++
			}
		}
	}
	s.request = min(s.request, s.limit)
	if c.guaranteedByContainers() {
		s.request = s.limit
	}
	return s
}

// check returns an error if Fusebox's two containers do not fit into the pod at these sizes.
func (c constraints) check(proxy, capture size) error {
	first, last := corev1.Container{RestartPolicy: new(corev1.ContainerRestartPolicyAlways)}, corev1.Container{}
	proxy.writeTo(&first.Resources, c.name)
	capture.writeTo(&last.Resources, c.name)
	injected := &corev1.Pod{Spec: c.pod.Spec}
	injected.Spec.InitContainers = slices.Concat([]corev1.Container{first}, c.pod.Spec.InitContainers, []corev1.Container{last})

	total := c.total(injected, resourcehelper.PodResourcesOptions{ExcludeOverhead: true})
	for _, item := range c.limitRanges {
		allowed := item.allows(total)
		if !item.wholePod {
			allowed = item.allows(proxy) && item.allows(capture)
		}
		if !allowed || c.risksOOMKill(item.max) {
			return fmt.Errorf("%s leaves the sidecar too little %s: widen it, or give the pod's own containers less", item.source, c.name)
		}
	}

	if podLevel := c.pod.Spec.Resources; podLevel != nil {
		containers := c.total(injected, resourcehelper.PodResourcesOptions{ExcludeOverhead: true, SkipPodLevelResources: true})
		exceeds := func(ceiling int64) bool { return ceiling != unset && containers.request > ceiling }
		request, limit := amountIn(podLevel.Requests, c.name), amountIn(podLevel.Limits, c.name)
		if exceeds(request) || exceeds(limit) || c.risksOOMKill(limit) {
			return fmt.Errorf("the pod's spec.resources leave the sidecar too little %s: raise them", c.name)
		}
	}

	charged := c.total(injected, resourcehelper.PodResourcesOptions{})
	for _, quota := range c.quotas {
		if err := quota.check(c.name, injected, charged); err != nil {
			return err
		}
	}
	return nil
}

// risksOOMKill reports whether a sidecar held to this limit would run out of memory.
func (c constraints) risksOOMKill(limit int64) bool {
	return c.name == corev1.ResourceMemory && limit != unset && limit < minMemory
}

func (c constraints) total(pod *corev1.Pod, options resourcehelper.PodResourcesOptions) size {
	return size{amountIn(resourcehelper.PodRequests(pod, options), c.name), amountIn(resourcehelper.PodLimits(pod, options), c.name)}
}

func (i limitRangeItem) allows(s size) bool {
	hasLimit := s.limit != unset
	meetsMin := i.min == unset || s.request >= i.min && (!hasLimit || s.limit >= i.min)
	meetsMax := i.max == unset || hasLimit && max(s.request, s.limit) <= i.max
	return meetsMin && meetsMax && !i.exceedsRatio(s)
}

// exceedsRatio divides in floating point because the API server does, and so refuses some exact ratios.
func (i limitRangeItem) exceedsRatio(s size) bool {
	if i.milliRatio == unset {
		return false
	}
	observed := math.Inf(1)
	if s.request > 0 && s.limit > 0 {
		observed = float64(s.limit) / float64(s.request)
	}
	return observed*1000 > float64(i.milliRatio)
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
