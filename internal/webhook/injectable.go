package webhook

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

const orOptOut = ", or opt out with " + v1alpha1.AnnotationInject + "=false"

// checkInjectable returns an error if the pod cannot have a sidecar of any size.
func checkInjectable(pod *corev1.Pod) error {
	if _, isMirror := pod.Annotations[corev1.MirrorPodAnnotationKey]; isMirror {
		return errors.New("a static pod runs from a file on its node, which no webhook can change: run it as a DaemonSet" + orOptOut)
	}
	if pod.Spec.HostNetwork {
		return errors.New("the pod uses hostNetwork, where capture would redirect the whole node's traffic: remove hostNetwork" + orOptOut)
	}
	if runsOnWindows(pod) {
		return errors.New("the pod runs on Windows, and the sidecar needs Linux: run it on Linux" + orOptOut)
	}
	return checkCollisions(pod)
}

func checkCollisions(pod *corev1.Pod) error {
	for _, container := range allContainers(pod) {
		if container.Name == v1alpha1.ProxyContainer || container.Name == v1alpha1.CaptureContainer {
			return fmt.Errorf("the pod already has a container named %s: rename or remove it", container.Name)
		}
		for _, port := range container.Ports {
			isUnused := port.ContainerPort == spec.InboundPort && !AsksForInbound(pod.Annotations)
			if isTCP(port) && spec.IsSidecarPort(int(port.ContainerPort)) && !isUnused {
				return fmt.Errorf("container %s uses port %d, which the sidecar needs: move it to another%s",
					truncate(container.Name, 63), port.ContainerPort, orOptOut)
			}
		}
	}
	// Our own volumes are left behind when another injector overwrites the list of init containers.
	for _, volume := range pod.Spec.Volumes {
		foreignToken := volume.Name == tokenVolume && volume.Projected == nil
		foreignState := volume.Name == stateVolume && volume.EmptyDir == nil
		if foreignToken || foreignState {
			return fmt.Errorf("the pod already has a volume named %s: rename it", volume.Name)
		}
	}
	return nil
}

func runsOnWindows(pod *corev1.Pod) bool {
	const windows = string(corev1.Windows)
	if pod.Spec.OS != nil {
		return pod.Spec.OS.Name == corev1.Windows
	}
	if pod.Spec.NodeSelector[corev1.LabelOSStable] == windows || pod.Spec.NodeSelector["beta.kubernetes.io/os"] == windows {
		return true
	}
	affinity := pod.Spec.Affinity
	if affinity == nil || affinity.NodeAffinity == nil || affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return false
	}
	for _, term := range affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		for _, match := range term.MatchExpressions {
			if match.Key == corev1.LabelOSStable && match.Operator == corev1.NodeSelectorOpIn && slices.Contains(match.Values, windows) {
				return true
			}
		}
	}
	return false
}

func allContainers(pod *corev1.Pod) []corev1.Container {
	return slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers)
}
