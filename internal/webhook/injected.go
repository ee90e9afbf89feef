package webhook

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// HasSidecar reports whether the pod has both of Fusebox's containers.
func HasSidecar(pod *corev1.Pod) bool {
	has := func(name string) bool {
		return slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == name })
	}
	return has(v1alpha1.ProxyContainer) && has(v1alpha1.CaptureContainer)
}

// CaptureFailure returns why a pod's calls bypass its sidecar, or why capture keeps it from starting. It returns
// "" if capture is in place or has yet to run.
func CaptureFailure(pod *corev1.Pod) string {
	for _, status := range pod.Status.InitContainerStatuses {
		// Capture leaves a message only when it gave up. If it then failed, the kubelet is waiting to run it again.
		ended := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated)
		if status.Name == v1alpha1.CaptureContainer && ended != nil && (ended.ExitCode == 0 || ended.ExitCode == 1) {
			return ended.Message
		}
	}
	return ""
}

// LacksTable reports whether capture has failed for good. A sidecar that was only late takes over when it beats.
func LacksTable(pod *corev1.Pod) bool { return strings.HasPrefix(CaptureFailure(pod), spec.NoTable) }
