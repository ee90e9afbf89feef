package injection

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
)

func TestInboundPorts(t *testing.T) {
	pod := &corev1.Pod{}
	pod.Annotations = map[string]string{v1alpha1.AnnotationCapturedInbound: "9090,0,web,70000,,80,80"}
	if got := InboundPorts(pod); got != nil {
		t.Errorf("a pod with no sidecar captures %v", got)
	}
	pod.Spec.InitContainers = []corev1.Container{{Name: v1alpha1.ProxyContainer}, {Name: v1alpha1.CaptureContainer}}
	if got := InboundPorts(pod); !slices.Equal(got, []uint16{80, 9090}) {
		t.Errorf("an edited annotation gives %v", got)
	}
}
