package injection

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
)

// The sidecar's flags that tell its kind of capture. Running pods carry them, so they are a stored format.
const (
	// ForwardFlag makes the sidecar an HTTP proxy.
	ForwardFlag = "--forward"
	// CapturePortsFlag is given to every sidecar of CaptureByPolicy, with an empty list if need be.
	CapturePortsFlag = "--capture-ports="
)

// CaptureKind is how an injected pod's outbound connections reach its sidecar.
type CaptureKind uint8

const (
	// CaptureFixed is that of an earlier release, whose redirect takes all but a list of ports that is fixed at injection.
	CaptureFixed CaptureKind = iota
	// CaptureByPolicy redirects what the operator lists. Only here does a policy capture a port that is skipped by default.
	CaptureByPolicy
	// CaptureByEnv is the proxy variables.
	CaptureByEnv
)

// CaptureKindOf reads the sidecar's arguments, which unlike an annotation cannot be edited.
func CaptureKindOf(pod *corev1.Pod) CaptureKind {
	for i := range pod.Spec.InitContainers {
		switch CaptureKindFlag(&pod.Spec.InitContainers[i]) {
		case ForwardFlag:
			return CaptureByEnv
		case CapturePortsFlag:
			return CaptureByPolicy
		}
	}
	return CaptureFixed
}

// CaptureKindFlag returns the one argument of a container that CaptureKindOf needs, less its value, or "".
func CaptureKindFlag(container *corev1.Container) string {
	switch {
	case container.Name != v1alpha1.ProxyContainer:
	case slices.Contains(container.Args, ForwardFlag):
		return ForwardFlag
	case slices.ContainsFunc(container.Args, func(arg string) bool { return strings.HasPrefix(arg, CapturePortsFlag) }):
		return CapturePortsFlag
	}
	return ""
}
