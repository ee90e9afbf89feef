package workload

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
)

func (s testNamespace) createPod(ctx context.Context, name string, own annotations, changes ...func(*corev1.Pod)) *corev1.Pod {
	GinkgoHelper()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: string(s), Name: name, Annotations: own}, Spec: podSpec()}
	for _, change := range changes {
		change(pod)
	}
	Expect(cluster.Client.Create(ctx, pod)).To(Succeed())
	return pod
}

// report does what a new leader would do for each pod.
func report(ctx context.Context, pods ...*corev1.Pod) {
	GinkgoHelper()
	for _, pod := range pods {
		Expect((&reporter{client: cluster.Client}).Reconcile(ctx, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(pod)})).
			To(BeZero())
	}
}

var _ = Describe("An unprotected pod", func() {
	DescribeTable("gets one Event with the cause and the fix", func(ctx context.Context, change func(*corev1.Pod), want string) {
		s := newNamespace(ctx)
		pod := s.createPod(ctx, "checkout", annotations{keyInject: "true"}, change)
		Eventually(s.warnings(ctx)).Should(ConsistOf(And(HavePrefix("checkout NotInjected:"), MatchRegexp(want))))
		report(ctx, pod)
		Expect(s.warnings(ctx)()).To(HaveLen(1))
	},
		Entry("skipped", func(p *corev1.Pod) { p.Spec.HostNetwork = true }, "uses hostNetwork.*remove hostNetwork"),
		Entry("a bad opt-in", func(p *corev1.Pod) { p.Annotations[keyInject] = "yes" }, `cannot be "yes": write "true"`),
		Entry("a bad setting", func(p *corev1.Pod) { p.Annotations[keyPorts] = "https" }, `"https" is not a port.*write a list`),
		Entry("inbound ports with no opt-in", func(p *corev1.Pod) { p.Annotations = annotations{keyInbound: "80"} },
			"no access rule.*add the annotation"),
		Entry("a label for an annotation", func(p *corev1.Pod) { p.Labels, p.Annotations = p.Annotations, nil }, "make it an annotation"),
	)

	It("is reported when it was created while the webhook was out of reach", func(ctx context.Context) {
		s := newNamespace(ctx)
		cutOffWebhook(ctx)
		s.createPod(ctx, "checkout", annotations{keyInject: "true"})
		Eventually(s.warnings(ctx)).Should(ConsistOf(MatchRegexp("^checkout NotInjected:.*out of reach.*rollout restart")))
	})

	It("is reported when it, or its namespace, opts in later", func(ctx context.Context) {
		s := newNamespace(ctx)
		report(ctx, s.createPod(ctx, "first", nil), s.createPod(ctx, "second", nil))
		optedOut := s.createPod(ctx, "third", annotations{keyInject: "false"})
		Expect(s.warnings(ctx)()).To(BeEmpty())

		s.kubectl("annotate pod first fusebox.dev/inject=true")
		Eventually(s.warnings(ctx)).Should(ConsistOf(HavePrefix("first NotInjected")))
		s.kubectl("label namespace " + string(s) + " fusebox.dev/inject=true")
		Eventually(s.warnings(ctx)).Should(ContainElement(HavePrefix("second NotInjected")))
		report(ctx, optedOut)
		Expect(s.warnings(ctx)()).To(HaveLen(2))
	})

	It("is reported when one of its containers keeps its own proxy", func(ctx context.Context) {
		s := newNamespace(ctx)
		s.createPod(ctx, "checkout", annotations{keyInject: "true", v1alpha1.AnnotationCapture: "env"}, func(p *corev1.Pod) {
			p.Spec.Containers = append(p.Spec.Containers, corev1.Container{
				Name: "sync", Image: "app", Env: []corev1.EnvVar{{Name: "https_proxy", Value: "http://egress:3128"}},
			})
		})
		Eventually(s.warnings(ctx)).Should(ConsistOf(MatchRegexp("^checkout PartlyCaptured:.*container sync is not captured, " +
			"because it sets https_proxy")))
	})

	It("is reported when capture keeps it from starting", func(ctx context.Context) {
		s := newNamespace(ctx)
		pod := s.createPod(ctx, "payments", annotations{keyInject: "true", keyInbound: "80"})
		pod.Status.InitContainerStatuses = []corev1.ContainerStatus{{
			Name: v1alpha1.CaptureContainer, State: corev1.ContainerState{
				Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"},
			},
			LastTerminationState: corev1.ContainerState{
				Terminated: &corev1.ContainerStateTerminated{ExitCode: 1, Message: "The pod is not started."},
			},
		}}
		Expect(cluster.Client.Status().Update(ctx, pod)).To(Succeed())
		Eventually(s.warnings(ctx)).Should(ConsistOf("payments NotCaptured: The pod is not started."))
	})

	It("is reported when capture gave up, and not when it is live", func(ctx context.Context) {
		s := newNamespace(ctx)
		for name, message := range map[string]string{"live": "", "direct": "The nftables rules could not be installed."} {
			pod := s.createPod(ctx, name, annotations{keyInject: "true"})
			pod.Status.InitContainerStatuses = []corev1.ContainerStatus{{
				Name: v1alpha1.CaptureContainer, State: corev1.ContainerState{
					Terminated: &corev1.ContainerStateTerminated{Message: message},
				},
			}}
			Expect(cluster.Client.Status().Update(ctx, pod)).To(Succeed())
			if message == "" {
				report(ctx, pod)
			}
		}
		Eventually(s.warnings(ctx)).Should(ConsistOf("direct NotCaptured: The nftables rules could not be installed."))
	})
})
