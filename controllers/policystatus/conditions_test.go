package policystatus_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/internal/injection"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

const onPayments = "target: {service: payments}"

var _ = Describe("Ready", func() {
	It("follows the Service and its ports", func() {
		policy := suite.NewPolicy("payments", "target: {service: payments, port: http}")
		Eventually(suite.StatusOf(policy)).Should(have("Ready", "False", "TargetNotFound", "has no Service payments"))

		service, _ := suite.NewService("payments", 80)
		Eventually(suite.StatusOf(policy)).Should(have("Ready", "False", "TargetNotFound", "no TCP port http", "80 named main"))

		suite.Patch(service, `{"spec": {"ports": [{"name": "http", "port": 80}]}}`)
		Eventually(suite.StatusOf(policy)).Should(have("Ready", "True", "Published"))

		Expect(suite.Client.Delete(ctx, service)).To(Succeed())
		Eventually(suite.StatusOf(policy)).Should(have("Ready", "False", "TargetNotFound"))
	})

	It("follows the labels of Services", func() {
		service, _ := suite.NewService("payments", 80)
		policy := suite.NewPolicy("backends", "target: {serviceSelector: {matchLabels: {tier: backend}}}")
		Eventually(suite.StatusOf(policy)).Should(have("Ready", "False", "TargetNotFound", "target.serviceSelector"))
		suite.Patch(service, `{"metadata": {"labels": {"tier": "backend"}}}`)
		Eventually(suite.StatusOf(policy)).Should(have("Ready", "True", "Published"))
		suite.Patch(service, `{"metadata": {"labels": null}}`)
		Eventually(suite.StatusOf(policy)).Should(have("Ready", "False", "TargetNotFound"))
	})

	It("sends an ExternalName to target.host", func() {
		suite.Create(&corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Namespace: suite.Namespace, Name: "payments"},
			Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: "payments.example.com"},
		})
		Eventually(suite.StatusOf(suite.NewPolicy("payments", onPayments))).Should(have("Ready", "False", "TargetNotFound", "Use target.host"))
	})

	It("names the winner of a conflict until it is deleted", func() {
		_, address := suite.NewService("payments", 80)
		first, second := suite.NewPolicy("first", onPayments), suite.NewPolicy("second", onPayments)
		Eventually(suite.StatusOf(second)).Should(have("Ready", "False", "Conflicted", "Policy first"))
		Eventually(suite.StatusOf(first)).Should(have("Ready", "True", "Published"))
		Expect(suite.Leader.Bound(address)().Name).To(Equal(suite.Namespace + "/first"))

		Expect(suite.Client.Delete(ctx, first)).To(Succeed())
		Eventually(suite.StatusOf(second)).Should(have("Ready", "True", "Published"))
		Expect(suite.Leader.Bound(address)().Name).To(Equal(suite.Namespace + "/second"))
	})

	It("sees a conflict between two caller selectors once a pod matches both", func() {
		suite.NewService("payments", 80)
		suite.NewPolicy("by-app", onPayments+"\ncallerSelector: {matchLabels: {app: checkout}}")
		later := suite.NewPolicy("by-tier", onPayments+"\ncallerSelector: {matchLabels: {tier: web}}")
		Eventually(suite.StatusOf(later)).Should(have("Ready", "True", "Published"))
		suite.NewPod(suite.Namespace, "both", map[string]string{"app": "checkout", "tier": "web"})
		Eventually(suite.StatusOf(later)).Should(have("Ready", "False", "Conflicted", "Policy by-app"))
	})
})

var _ = Describe("Enforced", func() {
	It("names each thing that is missing in turn", func() {
		_, address := suite.NewService("payments", 80)
		policy := suite.NewPolicy("payments", onPayments)
		Eventually(suite.StatusOf(policy)).Should(have("Enforced", "False", "NoCallers"))

		suite.NewPod(suite.Namespace, "plain", nil)
		Eventually(suite.StatusOf(policy)).Should(And(beIn("Idle"), have("Enforced", "False", "NotInjected", "fusebox.dev/inject=true")))

		pod := suite.NewInjectedPod(suite.Namespace, "checkout")
		Eventually(suite.StatusOf(policy)).Should(have("Enforced", "False", "SidecarsDisconnected", "port 9444"))

		suite.Leader.Connect(pod)
		Eventually(suite.StatusOf(policy)).Should(have("Enforced", "False", "NoCallers"))

		caller := suite.Leader.Call(pod, address, spec.Closed)
		Eventually(suite.StatusOf(policy)).Should(And(beIn("Closed"), have("Enforced", "True", "Enforcing"), HaveField("Cause", "")))

		caller.Disconnect()
		Eventually(suite.StatusOf(policy)).Should(And(beIn("Unknown"), have("Enforced", "False", "SidecarsDisconnected")))

		Expect(suite.Client.Delete(ctx, pod)).To(Succeed())
		suite.Leader.Reports.Forget(pod.UID)
		Eventually(suite.StatusOf(policy)).Should(And(beIn("Idle"), have("Enforced", "False", "NotInjected")))
	})

	It("names a port that the callers themselves skip", func() {
		suite.NewService("payments", 80)
		pod := suite.NewInjectedPod(suite.Namespace, "checkout")
		suite.Leader.Connect(pod)
		suite.Patch(pod, `{"metadata": {"annotations": {"`+v1alpha1.AnnotationSkipPorts+`": "70-90"}}}`)
		Eventually(suite.StatusOf(suite.NewPolicy("payments", onPayments))).Should(
			have("Enforced", "False", "PortNotCaptured", "port 80 in fusebox.dev/skip-ports"))
	})

	DescribeTable("says how to capture a port that is skipped by default",
		func(target string, sidecarArgs []string, cure string) {
			suite.NewService("redis", 6379)
			pod := suite.NewInjectedPod(suite.Namespace, "checkout", sidecarArgs...)
			suite.Leader.Connect(pod)
			policy := suite.NewPolicy("redis", "target: "+target)
			Eventually(suite.StatusOf(policy)).Should(have("Enforced", "False", "PortNotCaptured", cure))

			suite.Patch(pod, `{"metadata": {"annotations": {"`+v1alpha1.AnnotationCapturePorts+`": "443, 6000-7000"}}}`)
			Eventually(suite.StatusOf(policy)).Should(have("Enforced", "False", "NoCallers"))
		},
		Entry("under a selector", "{serviceSelector: {}}", []string{injection.CapturePortsFlag}, "Name the Service"),
		Entry("under env capture", "{service: redis}", []string{injection.ForwardFlag}, "fusebox.dev/capture-ports=6379"),
		Entry("in an earlier release", "{service: redis}", nil, "rollout restart"),
	)

	It("counts the open connections that are out of a policy's reach, until they end", func() {
		_, address := suite.NewService("redis", 6379)
		pod := suite.NewInjectedPod(suite.Namespace, "checkout", injection.CapturePortsFlag)
		suite.Leader.Connect(pod)
		policy := suite.NewPolicy("redis", "target: {service: redis}")
		Eventually(suite.StatusOf(policy)).Should(have("Enforced", "False", "NoCallers"))

		own := suite.Leader.Call(pod, address, spec.Closed)
		foreign := suite.Leader.Call(suite.NewInjectedPod(suite.NewNamespace(), "secret"), address, spec.Closed)
		direct := func(n int) func(*spec.PolicyReport) { return func(r *spec.PolicyReport) { r.Direct = n } }
		own.ReportState(spec.Closed, direct(8))
		foreign.ReportState(spec.Closed, direct(4))
		Eventually(suite.StatusOf(policy)).Should(And(
			have("Enforced", "True", "Enforcing", "12 open connections in 2 pods", "pod checkout", "rollout restart", "1 pod of other namespaces"),
			Not(have("Enforced", "True", "Enforcing", "secret")),
			HaveField("Cause", "12 open connections out of reach"), HaveField("Proxies.DirectConnections", int32(12))))

		own.ReportState(spec.Closed)
		foreign.ReportState(spec.Closed, direct(-5))
		Eventually(suite.StatusOf(policy)).Should(And(HaveField("Cause", ""), HaveField("Proxies.DirectConnections", BeZero())))
	})
})
