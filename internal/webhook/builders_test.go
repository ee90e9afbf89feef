package webhook

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
)

var testSidecar = sidecarConfig{image: "fusebox.local/proxy:test", caBundle: []byte("PEM")}

type podOption func(*corev1.Pod)

// newPod has opted in, and has only a generateName, as a ReplicaSet's pods do.
func newPod(options ...podOption) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "checkout-", Annotations: map[string]string{v1alpha1.AnnotationInject: "true"}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app"}}},
	}
	for _, option := range options {
		option(pod)
	}
	return pod
}

func annotated(name, value string) podOption {
	return func(p *corev1.Pod) {
		metav1.SetMetaDataAnnotation(&p.ObjectMeta, v1alpha1.AnnotationPrefix+name, value)
	}
}

func unannotated(p *corev1.Pod) { p.Annotations = nil }

func sized(requests, limits string) podOption {
	return func(p *corev1.Pod) {
		p.Spec.Containers[0].Resources = corev1.ResourceRequirements{Requests: list(requests), Limits: list(limits)}
	}
}

func podSized(requests, limits string) podOption {
	return func(p *corev1.Pod) {
		p.Spec.Resources = &corev1.ResourceRequirements{Requests: list(requests), Limits: list(limits)}
	}
}

// list reads "cpu=1 memory=1Gi".
func list(text string) corev1.ResourceList {
	resources := corev1.ResourceList{}
	for field := range strings.FieldsSeq(text) {
		name, amount, _ := strings.Cut(field, "=")
		resources[corev1.ResourceName(name)] = resource.MustParse(amount)
	}
	return resources
}

// describe writes a container's resources as "cpu=REQUEST/LIMIT memory=REQUEST/LIMIT".
func describe(resources corev1.ResourceRequirements) string {
	var parts []string
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage} {
		request, hasRequest := resources.Requests[name]
		limit, hasLimit := resources.Limits[name]
		switch {
		case hasLimit:
			parts = append(parts, string(name)+"="+request.String()+"/"+limit.String())
		case hasRequest:
			parts = append(parts, string(name)+"="+request.String())
		}
	}
	return strings.Join(parts, " ")
}

func initNames(pod *corev1.Pod) string {
	var names []string
	for _, container := range pod.Spec.InitContainers {
		names = append(names, container.Name)
	}
	return strings.Join(names, " ")
}
