package status

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/internal/cluster/resolve"
	"github.com/fusebox-operator/fusebox/internal/injection"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// noSidecarAtCaller explains why a ready policy has no sidecar. It looks only at the policy's own namespace,
// because a status must not describe the pods of others.
func noSidecarAtCaller(facts *Facts) condition {
	match, pods := &facts.Published.Match, &facts.Pods
	annotate := fmt.Sprintf("kubectl -n %s annotate deployment CALLER %s=true", match.Namespace, v1alpha1.AnnotationInject)
	which := "in namespace " + match.Namespace
	if match.Callers != nil {
		which += " that matches callerSelector"
	}

	byDefault, byAnnotation, all := skippedPorts(facts)
	if all && byAnnotation != "" {
		return no(v1alpha1.ReasonPortNotCaptured, fmt.Sprintf("port %s is not captured", byAnnotation), fmt.Sprintf(
			"Every injected pod %s lists port %s in %s. Take it off that list.", which, byAnnotation, v1alpha1.AnnotationSkipPorts))
	}
	if ports := byDefault; all {
		message := fmt.Sprintf("Calls to port %s bypass the sidecar by default. To capture them: kubectl -n %s annotate deployment CALLER %s=%s",
			ports, match.Namespace, v1alpha1.AnnotationCapturePorts, ports)
		if pods.Injected == 0 {
			message += " " + v1alpha1.AnnotationInject + "=true"
		}
		return no(v1alpha1.ReasonPortNotCaptured, fmt.Sprintf("port %s is not captured", ports), message)
	}
	switch {
	case pods.Total == 0 && match.Callers != nil:
		return no(v1alpha1.ReasonNoCallers, "no pod matches callerSelector",
			fmt.Sprintf("There is no pod %s. Correct the selector, or start the caller.", which))
	case pods.Total > 0 && pods.Injected == 0 && match.ClusterWide():
		return no(v1alpha1.ReasonNotInjected, "no pod in "+match.Namespace+" has the sidecar", fmt.Sprintf(
			"No pod %s has the sidecar; callers in other namespaces count from their first call. "+
				"If the caller is already annotated, its pods' Events say why; otherwise: %s", which, annotate))
	case pods.Total > 0 && pods.Injected == 0:
		return no(v1alpha1.ReasonNotInjected, "no caller has the sidecar", fmt.Sprintf(
			"No pod %s has the sidecar. If the caller is already annotated, its pods' Events say why; otherwise: %s", which, annotate))
	case pods.Uncaptured > 0:
		return no(v1alpha1.ReasonNotCaptured, "capture failed in "+plural(pods.Uncaptured, "pod"), fmt.Sprintf(
			"Capture failed in %d of %s %s, whose calls bypass the sidecar. Mend the cause and recreate the pods. Pod %s",
			pods.Uncaptured, plural(pods.Injected, "injected pod"), which, pods.CaptureFailure))
	case pods.Running > 0 && pods.Connected == 0:
		return no(v1alpha1.ReasonSidecarsDisconnected, "no sidecar reaches the operator",
			fmt.Sprintf("No sidecar of a pod %s is connected to the operator. %s", which, feedAdvice))
	}

	message := "No sidecar has called the target lately, or a more specific policy took the calls. This one takes hold at the next call that it covers. "
	if match.Target.Host != "" && match.Target.Port.Number == 0 && !slices.Contains(pods.CapturedPorts, httpsPort) {
		message += fmt.Sprintf("HTTPS bypasses the sidecar unless the caller has %s=%d. ", v1alpha1.AnnotationCapturePorts, httpsPort)
	}
	if byDefault != "" {
		message += fmt.Sprintf("Calls to port %s bypass the sidecar unless the caller has %s=%[1]s. ", byDefault,
			v1alpha1.AnnotationCapturePorts)
	}
	if byAnnotation != "" {
		message += fmt.Sprintf("Calls to port %s bypass the sidecar by %s. ", byAnnotation, v1alpha1.AnnotationSkipPorts)
	}
	return no(v1alpha1.ReasonNoCallers, "no sidecar has called the target", message+"If the caller has no sidecar: "+annotate)
}

const httpsPort = 443

// skippedPorts lists the ports that callers dial and no pod captures, by why not, and says whether that is all of them.
func skippedPorts(facts *Facts) (byDefault, byAnnotation string, all bool) {
	var usual, asked []string
	pods, dialled := &facts.Pods, dialledPorts(&facts.Published.Match, facts.Services)
	for _, port := range dialled {
		lacks := func(list injection.PortList) bool { return !list.Has(port) }
		if len(pods.SkipLists) > 0 && !slices.ContainsFunc(pods.SkipLists, lacks) {
			asked = append(asked, strconv.Itoa(int(port)))
		} else if slices.Contains(spec.DefaultSkipPorts(), port) && !slices.Contains(pods.CapturedPorts, port) {
			usual = append(usual, strconv.Itoa(int(port)))
		}
	}
	return strings.Join(usual, ","), strings.Join(asked, ","), len(dialled) > 0 && len(usual)+len(asked) == len(dialled)
}

// dialledPorts holds 0 for a port that cannot be known.
func dialledPorts(match *resolve.Policy, services []resolve.Service) []uint16 {
	if match.Target.Host != "" {
		return []uint16{match.Target.Port.Number}
	}
	var ports []uint16
	for _, service := range services {
		if !match.Covers(&service) {
			continue
		}
		if service.AnyPort {
			ports = append(ports, match.Target.Port.Number)
		}
		for _, port := range service.Ports {
			switch {
			case !match.Target.Port.Includes(port):
			case len(service.ClusterIPs) == 0 && port.Target.Number != 0:
				ports = append(ports, port.Target.Number)
			default:
				ports = append(ports, port.Number)
			}
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}
