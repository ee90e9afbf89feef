package webhook

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/internal/injection"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// Skipped says why an injected pod's calls to an address bypass its sidecar and how to change that, or returns "".
// The IP is invalid if it is not known. It reads what the containers were given: annotations may have changed since.
func Skipped(pod *corev1.Pod, ip netip.Addr, port uint16) string {
	own := slices.ContainsFunc(pod.Status.PodIPs, func(own corev1.PodIP) bool { return own.IP == ip.String() })
	isLocal := ip.IsLoopback() || ip.IsLinkLocalUnicast()
	if isLocal || own && !CapturesByEnv(pod) {
		return "calls to loopback, link-local and the pod's own addresses are never captured"
	}
	for _, entry := range listArgument(pod, "--skip-cidrs=") {
		if network, err := netip.ParsePrefix(entry); err == nil && network.Contains(ip) {
			return fmt.Sprintf("%s is skipped: take it out of %s, and recreate the pod", network, v1alpha1.AnnotationSkipCIDRs)
		}
	}
	for _, entry := range listArgument(pod, "--skip-ports=") {
		if ports, _ := injection.ParsePorts(entry); !ports.Has(port) {
			continue
		}
		if slices.Contains(spec.DefaultSkipPorts(), port) && !injection.SkipList(pod.Annotations).Has(port) {
			return fmt.Sprintf("port %d is skipped by default: add it to %s, and recreate the pod", port, v1alpha1.AnnotationCapturePorts)
		}
		return fmt.Sprintf("port %d is skipped: take it out of %s, and recreate the pod", port, v1alpha1.AnnotationSkipPorts)
	}
	return ""
}

// CapturesByEnv reports whether a pod's sidecar is its HTTP proxy.
func CapturesByEnv(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool {
		return c.Name == v1alpha1.ProxyContainer && slices.Contains(c.Args, forwardFlag)
	})
}

// listArgument returns the comma-separated value of a flag of Fusebox's containers.
func listArgument(pod *corev1.Pod, flag string) []string {
	for _, container := range pod.Spec.InitContainers {
		if container.Name != v1alpha1.ProxyContainer && container.Name != v1alpha1.CaptureContainer {
			continue
		}
		for _, arg := range container.Args {
			if list, found := strings.CutPrefix(arg, flag); found {
				return strings.Split(list, ",")
			}
		}
	}
	return nil
}
