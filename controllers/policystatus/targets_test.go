package policystatus_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

const atServer = "\nenforceAt: Server"

// newServingService selects the pods of newServerPod, at port 8080.
func newServingService(name string) {
	suite.Create(&corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: suite.Namespace, Name: name}, Spec: corev1.ServiceSpec{
		Selector: map[string]string{"app": "payments"}, Ports: []corev1.ServicePort{{Port: 80, TargetPort: intstr.FromInt32(8080)}},
	}})
}

func newServerPod(name, inbound string) *corev1.Pod {
	pod := suite.NewInjectedPod(suite.Namespace, name)
	suite.Patch(pod, `{"metadata": {"labels": {"app": "payments"}, "annotations": {"`+v1alpha1.AnnotationCapturedInbound+`": "`+inbound+`"}}}`)
	return pod
}

var _ = Describe("A Server policy's status", func() {
	BeforeEach(func() { newServingService("payments") })

	It("follows a rollout from no sidecar to every pod protected", func() {
		policy := suite.NewPolicy("payments", onPayments+atServer)
		Eventually(suite.StatusOf(policy)).Should(And(beIn("Idle"), have("Enforced", "False", "NoTargetPods")))
		bare := suite.NewPod(suite.Namespace, "bare", map[string]string{"app": "payments"})
		Eventually(suite.StatusOf(policy)).Should(
			have("Enforced", "False", "NotInjected", "fusebox.dev/inbound-ports=8080 fusebox.dev/inject=true"))
		old := newServerPod("old", "")
		Expect(suite.Client.Delete(ctx, bare)).To(Succeed())
		Eventually(suite.StatusOf(policy)).Should(And(beIn("Idle"), have("Enforced", "False", "PortNotCaptured", "fusebox.dev/inbound-ports=8080")))

		suite.Leader.Serve(newServerPod("new", "8080"), spec.Closed)
		Eventually(suite.StatusOf(policy)).Should(And(beIn("Closed"), have("Enforced", "True", "Enforcing", "such as old"),
			HaveField("Cause", "port 8080 is not captured in 1 of 2 target pods"), HaveField("Proxies.Unprotected", int32(1))))
		Expect(suite.Client.Delete(ctx, old)).To(Succeed())
		Eventually(suite.StatusOf(policy)).Should(And(beIn("Closed"), HaveField("Cause", ""), HaveField("Proxies.Unprotected", int32(0))))
	})

	It("is Conflicted by an older one on another Service of the same pods, and never by a Caller policy", func() {
		newServingService("canary")
		callers := suite.NewPolicy("a", onPayments)
		first := suite.NewPolicy("b", "target: {service: canary}"+atServer)
		second := suite.NewPolicy("c", onPayments+atServer)
		Eventually(suite.StatusOf(second)).Should(have("Ready", "True", "Published"))
		newServerPod("payments", "8080")
		Eventually(suite.StatusOf(second)).Should(have("Ready", "False", "Conflicted", "Policy b "))
		Eventually(suite.StatusOf(callers)).Should(have("Ready", "True", "Published"))
		Expect(suite.Client.Delete(ctx, first)).To(Succeed())
		Eventually(suite.StatusOf(second)).Should(have("Ready", "True", "Published"))
	})

	It("tells a sidecar that never connected from one that a new leader is missing", func() {
		policy, pod := suite.NewPolicy("payments", onPayments+atServer), newServerPod("payments", "8080")
		Eventually(suite.StatusOf(policy)).Should(And(beIn("Idle"), have("Enforced", "False", "SidecarsDisconnected", "such as payments")))
		suite.Leader.Serve(pod, spec.Open)
		Eventually(suite.StatusOf(policy)).Should(beIn("Open"))

		suite.Leader.Stop()
		suite.Leader = suite.StartLeader()
		suite.Leader.Reports.StartServing(time.Now())
		Eventually(suite.StatusOf(policy)).ShouldNot(beIn("Open"))
		Expect(suite.Stored(policy).Status).To(And(beIn("Unknown"), have("Tripped", "True", "FailurePercent")))
		suite.Leader.Serve(pod, spec.Closed)
		Eventually(suite.StatusOf(policy)).Should(And(beIn("Closed"), HaveField("Cause", "")))
	})
})

var _ = It("says which callers of an entrance limit capture no inbound port", func() {
	_, address := suite.NewService("payments", 80)
	policy := suite.NewPolicy("payments", onPayments+"\nrateLimits: [{name: search, requests: 1, entrance: /search}]")
	blind := suite.NewInjectedPod(suite.Namespace, "blind")
	suite.Leader.Connect(blind)
	Eventually(suite.StatusOf(policy)).Should(have("Enforced", "False", "NoCallers", "entrance cannot act in 1 pod"))
	suite.Leader.Call(newServerPod("seeing", "8080"), address, spec.Closed)
	Eventually(suite.StatusOf(policy)).Should(And(beIn("Closed"), HaveField("Cause", "")))
	suite.Leader.Call(blind, address, spec.Closed)
	Eventually(suite.StatusOf(policy)).Should(And(HaveField("Proxies.Total", int32(2)), HaveField("Cause", "entrance cannot act in 1 pod")))
})
