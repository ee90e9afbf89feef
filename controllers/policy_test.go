package controllers_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/internal/cluster/resolve"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

const onPayments = "target: {service: payments}"

var _ = Describe("Publishing", func() {
	It("follows a policy through creation, an edit and deletion", func() {
		_, address := newService("payments", 80)
		policy := newPolicy("payments", onPayments)
		Eventually(leader.bound(address)).Should(HaveValue(HaveField("Breaker.MinimumCalls", 20)))
		Eventually(statusOf(policy)).Should(And(have("Ready", "True", "Published"), beIn("Idle"), HaveField("Target", "payments")))

		patch(policy, `{"spec": {"breaker": {"failurePercent": 0}, "failures": {"httpStatuses": []}}}`)
		Eventually(leader.bound(address)).Should(HaveValue(And(
			HaveField("Breaker.FailurePercent", 0), HaveField("Failures.HTTPStatuses", BeEmpty()))))
		Eventually(statusOf(policy)).Should(HaveField("ObservedGeneration", int64(2)))

		Expect(env.Client.Delete(ctx, policy)).To(Succeed())
		Eventually(leader.bound(address)).Should(BeNil())
	})

	It("keeps the last good rules through an invalid edit", func() {
		_, address := newService("payments", 80)
		policy := newPolicy("payments", onPayments)
		leader.call(newInjectedPod(namespace, "checkout"), address, spec.Closed)

		patch(policy, `{"spec": {"connectTimeout": "soon"}}`)
		Eventually(statusOf(policy)).Should(And(
			have("Ready", "False", "Invalid", `connectTimeout: "soon" is not a duration`, "Generation 1 stays in force"),
			have("Enforced", "True", "Enforcing"), HaveField("Proxies.UpToDate", int32(0))))
		Expect(leader.bound(address)().Generation).To(BeEquivalentTo(1))

		patch(policy, `{"spec": {"connectTimeout": "1s"}}`)
		Eventually(statusOf(policy)).Should(have("Ready", "True", "Published"))
		Expect(leader.bound(address)().Generation).To(BeEquivalentTo(3))
	})

	It("is not held up by a policy that was never valid", func() {
		_, address := newService("payments", 80)
		bad := newPolicy("a-bad-one", onPayments+"\nconnectTimeout: soon")
		good := newPolicy("good", onPayments)
		Eventually(statusOf(bad)).Should(And(have("Ready", "False", "Invalid", "Nothing is published"), have("Enforced", "False", "Invalid")))
		Eventually(statusOf(good)).Should(have("Ready", "True", "Published"))

		leader.stop()
		Expect(startLeader().bound(address)().Name).To(Equal(namespace + "/good"))
	})

	It("gives a policy that is made again none of the old one's rules or reports", func() {
		_, address := newService("payments", 80)
		first := newPolicy("payments", onPayments)
		leader.call(newInjectedPod(namespace, "checkout"), address, spec.Open)
		Eventually(statusOf(first)).Should(beIn("Open"))

		Expect(env.Client.Delete(ctx, first)).To(Succeed())
		second := newPolicy("payments", onPayments)
		Eventually(statusOf(second)).Should(And(beIn("Idle"), HaveField("LastTrip", BeNil())))
		Expect(leader.bound(address)().UID).To(BeEquivalentTo(second.UID))
	})

	It("offers a host policy to its own namespace only", func() {
		policy := newPolicy("api", "target: {host: API.example.com}")
		Eventually(statusOf(policy)).Should(have("Ready", "True", "Published"))
		Expect(leader.rules.Hosts(resolve.Caller{Namespace: namespace})).To(ConsistOf(HaveField("Binding.Host", "api.example.com")))
		Expect(leader.rules.Hosts(resolve.Caller{Namespace: "default"})).To(BeEmpty())
	})
})

var _ = Describe("Ready", func() {
	It("follows the Service and its ports", func() {
		policy := newPolicy("payments", "target: {service: payments, port: http}")
		Eventually(statusOf(policy)).Should(have("Ready", "False", "TargetNotFound", "has no Service payments"))

		service, _ := newService("payments", 80)
		Eventually(statusOf(policy)).Should(have("Ready", "False", "TargetNotFound", "no TCP port http", "80 named main"))

		patch(service, `{"spec": {"ports": [{"name": "http", "port": 80}]}}`)
		Eventually(statusOf(policy)).Should(have("Ready", "True", "Published"))

		Expect(env.Client.Delete(ctx, service)).To(Succeed())
		Eventually(statusOf(policy)).Should(have("Ready", "False", "TargetNotFound"))
	})

	It("follows the labels of Services", func() {
		service, _ := newService("payments", 80)
		policy := newPolicy("backends", "target: {serviceSelector: {matchLabels: {tier: backend}}}")
		Eventually(statusOf(policy)).Should(have("Ready", "False", "TargetNotFound", "target.serviceSelector"))
		patch(service, `{"metadata": {"labels": {"tier": "backend"}}}`)
		Eventually(statusOf(policy)).Should(have("Ready", "True", "Published"))
		patch(service, `{"metadata": {"labels": null}}`)
		Eventually(statusOf(policy)).Should(have("Ready", "False", "TargetNotFound"))
	})

	It("sends an ExternalName to target.host", func() {
		create(&corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "payments"},
			Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: "payments.example.com"},
		})
		Eventually(statusOf(newPolicy("payments", onPayments))).Should(have("Ready", "False", "TargetNotFound", "Use target.host"))
	})

	It("names the winner of a conflict until it is deleted", func() {
		_, address := newService("payments", 80)
		first, second := newPolicy("first", onPayments), newPolicy("second", onPayments)
		Eventually(statusOf(second)).Should(have("Ready", "False", "Conflicted", "Policy first"))
		Eventually(statusOf(first)).Should(have("Ready", "True", "Published"))
		Expect(leader.bound(address)().Name).To(Equal(namespace + "/first"))

		Expect(env.Client.Delete(ctx, first)).To(Succeed())
		Eventually(statusOf(second)).Should(have("Ready", "True", "Published"))
		Expect(leader.bound(address)().Name).To(Equal(namespace + "/second"))
	})

	It("sees a conflict between two caller selectors once a pod matches both", func() {
		newService("payments", 80)
		newPolicy("by-app", onPayments+"\ncallerSelector: {matchLabels: {app: checkout}}")
		later := newPolicy("by-tier", onPayments+"\ncallerSelector: {matchLabels: {tier: web}}")
		Eventually(statusOf(later)).Should(have("Ready", "True", "Published"))
		newPod(namespace, "both", map[string]string{"app": "checkout", "tier": "web"})
		Eventually(statusOf(later)).Should(have("Ready", "False", "Conflicted", "Policy by-app"))
	})
})

var _ = Describe("Enforced", func() {
	It("names each thing that is missing in turn", func() {
		_, address := newService("payments", 80)
		policy := newPolicy("payments", onPayments)
		Eventually(statusOf(policy)).Should(have("Enforced", "False", "NoCallers"))

		newPod(namespace, "plain", nil)
		Eventually(statusOf(policy)).Should(And(beIn("Idle"), have("Enforced", "False", "NotInjected", "fusebox.dev/inject=true")))

		pod := newInjectedPod(namespace, "checkout")
		Eventually(statusOf(policy)).Should(have("Enforced", "False", "SidecarsDisconnected", "port 9444"))

		leader.connect(pod)
		Eventually(statusOf(policy)).Should(have("Enforced", "False", "NoCallers"))

		caller := leader.call(pod, address, spec.Closed)
		Eventually(statusOf(policy)).Should(And(beIn("Closed"), have("Enforced", "True", "Enforcing"), HaveField("Cause", "")))

		caller.Lose()
		Eventually(statusOf(policy)).Should(And(beIn("Unknown"), have("Enforced", "False", "SidecarsDisconnected")))

		Expect(env.Client.Delete(ctx, pod)).To(Succeed())
		leader.reports.Forget(pod.UID)
		Eventually(statusOf(policy)).Should(And(beIn("Idle"), have("Enforced", "False", "NotInjected")))
	})

	It("names a port that the callers themselves skip", func() {
		newService("payments", 80)
		pod := newInjectedPod(namespace, "checkout")
		leader.connect(pod)
		patch(pod, `{"metadata": {"annotations": {"`+v1alpha1.AnnotationSkipPorts+`": "70-90"}}}`)
		Eventually(statusOf(newPolicy("payments", onPayments))).Should(have("Enforced", "False", "PortNotCaptured", "port 80 in fusebox.dev/skip-ports"))
	})

	It("says how to capture a port that is skipped by default", func() {
		newService("redis", 6379)
		pod := newInjectedPod(namespace, "checkout")
		leader.connect(pod)
		policy := newPolicy("redis", "target: {service: redis}")
		Eventually(statusOf(policy)).Should(have("Enforced", "False", "PortNotCaptured", "fusebox.dev/capture-ports=6379"))

		patch(pod, `{"metadata": {"annotations": {"`+v1alpha1.AnnotationCapturePorts+`": "443, 6000-7000"}}}`)
		Eventually(statusOf(policy)).Should(have("Enforced", "False", "NoCallers"))
	})
})
