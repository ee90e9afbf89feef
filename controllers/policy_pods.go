package controllers

import (
	"iter"
	"reflect"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fusebox-operator/fusebox/internal/cluster/resolve"
	"github.com/fusebox-operator/fusebox/internal/injection"
)

// podTable holds the little that status needs of each pod that has not ended. Listing from the
// cache instead would copy every pod of a namespace for each of its idle policies.
type podTable struct {
	mu          sync.RWMutex
	byNamespace map[string]map[string]*callerPod
	// tableless holds, by namespace, the few that run with no capture.
	tableless map[string][]*callerPod
}

// callerPod is never changed once it is in the table.
type callerPod struct {
	resolve.Caller
	uid      types.UID
	injected bool
	// inbound means that it captures some inbound port.
	inbound bool
	// running means that a sidecar, if the pod has one, ought to be connected.
	running        bool
	capturedPorts  []uint16
	skipList       injection.PortList
	captureFailure string
}

// set records a pod, and reports whether that changed anything.
func (t *podTable) set(pod *corev1.Pod) bool {
	if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return t.remove(pod)
	}
	next := &callerPod{
		Caller:         resolve.Caller{Namespace: pod.Namespace, Name: pod.Name, Labels: pod.Labels},
		uid:            pod.UID,
		injected:       injection.HasSidecar(pod),
		inbound:        len(injection.InboundPorts(pod)) > 0,
		running:        pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil,
		capturedPorts:  injection.CapturedPorts(pod.Annotations),
		skipList:       injection.SkipList(pod.Annotations),
		captureFailure: injection.CaptureFailureOf(pod).Message,
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byNamespace[pod.Namespace] == nil {
		t.byNamespace[pod.Namespace] = map[string]*callerPod{}
	}
	previous := t.byNamespace[pod.Namespace][pod.Name]
	t.byNamespace[pod.Namespace][pod.Name] = next
	t.forgetTableless(previous)
	if next.running && injection.CaptureFailureOf(pod).Permanent {
		if t.tableless == nil {
			t.tableless = map[string][]*callerPod{}
		}
		t.tableless[pod.Namespace] = append(t.tableless[pod.Namespace], next)
	}
	return !reflect.DeepEqual(previous, next)
}

// remove forgets a pod, and reports whether it was known.
func (t *podTable) remove(pod *corev1.Pod) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	pods := t.byNamespace[pod.Namespace]
	previous, known := pods[pod.Name]
	t.forgetTableless(previous)
	delete(pods, pod.Name)
	if len(pods) == 0 {
		delete(t.byNamespace, pod.Namespace)
	}
	return known
}

func (t *podTable) forgetTableless(pod *callerPod) {
	if pod == nil || pod.captureFailure == "" {
		return
	}
	if rest := slices.DeleteFunc(t.tableless[pod.Namespace], func(other *callerPod) bool { return other == pod }); len(rest) > 0 {
		t.tableless[pod.Namespace] = rest
	} else {
		delete(t.tableless, pod.Namespace)
	}
}

// uncaptured returns, in order, the name and the reason of each pod of a policy's namespace that it applies to and cannot protect.
func (t *podTable) uncaptured(policy *resolve.Policy) (failures []string) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, pod := range t.tableless[policy.Namespace] {
		if policy.AppliesTo(pod.Caller) {
			failures = append(failures, pod.Name+": "+pod.captureFailure)
		}
	}
	slices.Sort(failures)
	return failures
}

func (t *podTable) get(namespace, name string) *callerPod {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.byNamespace[namespace][name]
}

// callers yields the pods that a policy applies to: in its own namespace, or everywhere. It holds the table's lock meanwhile.
func (t *podTable) callers(policy *resolve.Policy, everywhere bool) iter.Seq[*callerPod] {
	return func(yield func(*callerPod) bool) {
		t.mu.RLock()
		defer t.mu.RUnlock()
		namespaces := t.byNamespace
		if !everywhere {
			namespaces = map[string]map[string]*callerPod{policy.Namespace: t.byNamespace[policy.Namespace]}
		}
		for _, pods := range namespaces {
			for _, pod := range pods {
				if policy.AppliesTo(pod.Caller) && !yield(pod) {
					return
				}
			}
		}
	}
}
