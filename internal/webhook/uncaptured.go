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
// The IP is invalid if it is not known, and named says that a policy names the address's Service or covers its port for a host.
// It reads what the containers were given: annotations may have changed since.
func Skipped(pod *corev1.Pod, ip netip.Addr, port uint16, named bool) string {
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
	skipped, byDefault := listsPort(pod, "--skip-ports=", port), slices.Contains(spec.DefaultSkipPorts(), port)
	kind := injection.CaptureKindOf(pod)
	// Other kinds of capture are given the default list as part of --skip-ports.
	if skipped && (kind == injection.CaptureByPolicy || !byDefault || injection.SkipList(pod.Annotations).Has(port)) {
		return fmt.Sprintf("port %d is skipped: take it out of %s, and recreate the pod", port, v1alpha1.AnnotationSkipPorts)
	}
	if kind == injection.CaptureByPolicy {
		skipped = byDefault && !named && !listsPort(pod, injection.CapturePortsFlag, port)
	}
	annotate := fmt.Sprintf("add it to %s, and recreate the pod", v1alpha1.AnnotationCapturePorts)
	switch {
	case !skipped:
		return ""
	case kind == injection.CaptureByPolicy:
		return fmt.Sprintf("port %d is skipped by default: name the Service, or the host and port, in a policy's target; or %s", port, annotate)
	case kind == injection.CaptureFixed && named:
		return fmt.Sprintf("port %d is skipped by default, and the pod's sidecar is too old for a policy to capture it: recreate the pod", port)
	}
	return fmt.Sprintf("port %d is skipped by default: %s", port, annotate)
}

// CapturesByEnv reports whether a pod's sidecar is its HTTP proxy.
func CapturesByEnv(pod *corev1.Pod) bool {
	return injection.CaptureKindOf(pod) == injection.CaptureByEnv
}

func listsPort(pod *corev1.Pod, flag string, port uint16) bool {
	return slices.ContainsFunc(listArgument(pod, flag), func(entry string) bool {
		ports, _ := injection.ParsePorts(entry)
		return ports.Has(port)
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
