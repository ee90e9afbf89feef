package webhook

import (
	"net/netip"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
)

func TestWhyPort5432IsSkipped(t *testing.T) {
	injected := func(key, value string) *corev1.Pod {
		pod, _ := mutated(t, newPod(annotated(key, value)), namespaceRules{})
		return pod
	}
	earlier := &corev1.Pod{Spec: corev1.PodSpec{InitContainers: []corev1.Container{
		{Name: v1alpha1.ProxyContainer}, {Name: v1alpha1.CaptureContainer, Args: []string{"--skip-ports=443,5432"}},
	}}}
	const annotate = "by default: add it to fusebox.dev/capture-ports"
	for name, c := range map[string]struct {
		pod            *corev1.Pod
		unnamed, named string
	}{
		"by default":         {pod: injected("capture", "nftables"), unnamed: "name the Service"},
		"with capture-ports": {pod: injected("capture-ports", "5432")},
		"with skip-ports":    {injected("skip-ports", "5000-6000"), "take it out", "take it out"},
		"under env capture":  {injected("capture", "env"), annotate, annotate},
		"an earlier release": {earlier, annotate, "too old"},
	} {
		for named, want := range map[bool]string{false: c.unnamed, true: c.named} {
			if got := Skipped(c.pod, netip.Addr{}, 5432, named); !strings.Contains(got, want) || want == "" && got != "" {
				t.Errorf("%s, named %t: got %q, want %q", name, named, got, want)
			}
		}
	}
}
