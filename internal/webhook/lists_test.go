package webhook

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/fusebox-operator/fusebox/internal/injection"
	program "github.com/fusebox-operator/fusebox/proxy"
)

func TestCapturedPorts(t *testing.T) {
	pod := newPod(annotated("capture-ports", "80, 400-500, 6379"), annotated("skip-ports", "465"))
	if got := injection.CapturedPorts(pod.Annotations); !slices.Equal(got, []uint16{443, 6379}) {
		t.Errorf("got %v", got)
	}
	annotated("skip-ports", "smtp")(pod)
	if got := injection.CapturedPorts(pod.Annotations); got != nil {
		t.Errorf("a pod that gets no sidecar captures %v", got)
	}
}

func TestCaptureAcceptsTheLongestArguments(t *testing.T) {
	var ports, networks strings.Builder
	for i := range injection.MaxListEntries {
		fmt.Fprintf(&ports, "%d-%d,", 30000+3*i, 30001+3*i)
		fmt.Fprintf(&networks, "2001:db8:%x::/48,", i)
	}
	pod, _ := mutated(t, newPod(annotated("skip-ports", ports.String()), annotated("skip-cidrs", networks.String())), namespaceRules{})
	// With --help last, Run parses every flag and installs nothing.
	for _, container := range pod.Spec.InitContainers[:2] {
		if err := program.Run(t.Context(), "", append(container.Args, "--help")); err != nil {
			t.Errorf("%s: %v", container.Name, err)
		}
	}
}
