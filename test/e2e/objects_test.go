//go:build e2e

package e2e

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/test/internal/checkout"
	"github.com/fusebox-operator/fusebox/test/internal/payments"
)

const (
	sampleImage  = "fusebox.local/sample:dev"
	busyboxImage = "docker.io/library/busybox:stable"

	// The ports of paymentsService.
	paymentsURL     = "http://payments"
	paymentsGRPCURL = "grpc://payments:9090"
	paymentsTCPURL  = "tcp://payments:7000"
)

type podOption func(*corev1.Pod)

func samplePod(app, name string, readyPort int32, options []podOption) *corev1.Pod {
	p := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": app}},
		Spec: corev1.PodSpec{
			TerminationGracePeriodSeconds: new(int64(1)),
			Containers: []corev1.Container{{
				Name: app, Image: sampleImage, Args: []string{app},
				ReadinessProbe: &corev1.Probe{
					ProbeHandler:  corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(readyPort)}},
					PeriodSeconds: 1, FailureThreshold: 30,
				},
			}},
		},
	}
	for _, option := range options {
		option(p)
	}
	return p
}

func paymentsPod(name string, options ...podOption) *corev1.Pod {
	return samplePod("payments", name, payments.ControlPort, options)
}

// checkoutPod opts in to injection, and calls only on request.
func checkoutPod(name string, options ...podOption) *corev1.Pod {
	return samplePod("checkout", name, checkout.Port, append([]podOption{annotated(v1alpha1.AnnotationInject, "true")}, options...))
}

func annotated(key, value string) podOption {
	return func(p *corev1.Pod) { metav1.SetMetaDataAnnotation(&p.ObjectMeta, key, value) }
}

// capturing injects a pod, and puts its sidecar in front of those of its ports.
func capturing(ports string) podOption {
	return func(p *corev1.Pod) {
		annotated(v1alpha1.AnnotationInject, "true")(p)
		annotated(v1alpha1.AnnotationInboundPorts, ports)(p)
	}
}

func capturedBy(mode string) podOption { return annotated(v1alpha1.AnnotationCapture, mode) }

func runningAs(serviceAccount string) podOption {
	return func(p *corev1.Pod) { p.Spec.ServiceAccountName = serviceAccount }
}

func unannotated(p *corev1.Pod) { p.Annotations = nil }

// warmingUp renames a caller whose only job is to prove the Service reachable, before a pod that gets one try.
func warmingUp(p *corev1.Pod) { p.Name, p.Labels["app"] = "warm-up", "warm-up" }

// callingSteadily makes a checkout pod call each URL ten times a second.
func callingSteadily(urls ...string) podOption {
	return func(p *corev1.Pod) { p.Spec.Containers[0].Args = append(p.Spec.Containers[0].Args, urls...) }
}

// runningOnce makes a pod run one command of the sample program, in place of a server.
func runningOnce(args ...string) podOption {
	return func(p *corev1.Pod) {
		p.Spec.RestartPolicy = corev1.RestartPolicyNever
		p.Spec.Containers[0].Args, p.Spec.Containers[0].ReadinessProbe = args, nil
	}
}

// withShell adds a container named shell that sees the pod's processes.
func withShell(p *corev1.Pod) {
	p.Spec.ShareProcessNamespace = new(true)
	p.Spec.Containers = append(p.Spec.Containers, script("shell", "sleep 3600"))
}

func script(name, commands string) corev1.Container {
	return corev1.Container{Name: name, Image: busyboxImage, Command: []string{"sh", "-c", commands}}
}

func template(p *corev1.Pod) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: p.Labels, Annotations: p.Annotations}, Spec: p.Spec}
}

// paymentsService selects the pods labelled app=NAME, and has a port for each protocol.
func paymentsService(name string) *corev1.Service {
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.ServiceSpec{
			Selector: map[string]string{"app": name},
			Ports: []corev1.ServicePort{
				servicePort("http", 80, payments.HTTPPort),
				servicePort("grpc", 9090, payments.GRPCPort),
				servicePort("tcp", 7000, payments.TCPPort),
			},
		},
	}
}

func servicePort(name string, port, target int32) corev1.ServicePort {
	return corev1.ServicePort{Name: name, Port: port, TargetPort: intstr.FromInt32(target)}
}
