package controllers_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/internal/cluster"
	"github.com/fusebox-operator/fusebox/internal/cluster/resolve"
	"github.com/fusebox-operator/fusebox/internal/controlplane/reports"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

const atServer = "\nenforceAt: Server"

// newServingService selects the pods of newServerPod, at port 8080.
func newServingService(name string) {
	create(&corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Spec: corev1.ServiceSpec{
		Selector: map[string]string{"app": "payments"}, Ports: []corev1.ServicePort{{Port: 80, TargetPort: intstr.FromInt32(8080)}},
	}})
}

func newServerPod(name, inbound string) *corev1.Pod {
	pod := newInjectedPod(namespace, name)
	patch(pod, `{"metadata": {"labels": {"app": "payments"}, "annotations": {"`+v1alpha1.AnnotationCapturedInbound+`": "`+inbound+`"}}}`)
	return pod
}

// serve connects a pod's sidecar once it has a Server policy, and reports the circuit's state.
func (r *replica) serve(pod *corev1.Pod, state spec.State) {
	GinkgoHelper()
	var ports []cluster.BoundPort
	Eventually(func() []cluster.BoundPort {
		ports = r.rules.Inbound(resolve.Caller{Namespace: pod.Namespace, Name: pod.Name})
		return ports
	}).ShouldNot(BeEmpty())
	s := &sidecar{Connection: r.open(pod), bound: cluster.Bound{Policy: ports[0].Policy, Binding: spec.Binding{Service: ports[0].Binding.Service}}}
	scope := reports.Scope{}
	scope.AddInbound(ports[0].Policy, ports[0].Binding)
	s.Bind(scope)
	s.say(state)
}

var _ = Describe("A Server policy's status", func() {
	BeforeEach(func() { newServingService("payments") })

	It("follows a rollout from no sidecar to every pod protected", func() {
		policy := newPolicy("payments", onPayments+atServer)
		Eventually(statusOf(policy)).Should(And(beIn("Idle"), have("Enforced", "False", "NoTargetPods")))
		bare := newPod(namespace, "bare", map[string]string{"app": "payments"})
		Eventually(statusOf(policy)).Should(have("Enforced", "False", "NotInjected", "fusebox.dev/inbound-ports=8080 fusebox.dev/inject=true"))
		old := newServerPod("old", "")
		Expect(env.Client.Delete(ctx, bare)).To(Succeed())
		Eventually(statusOf(policy)).Should(And(beIn("Idle"), have("Enforced", "False", "PortNotCaptured", "fusebox.dev/inbound-ports=8080")))

		leader.serve(newServerPod("new", "8080"), spec.Closed)
		Eventually(statusOf(policy)).Should(And(beIn("Closed"), have("Enforced", "True", "Enforcing", "such as old"),
			HaveField("Cause", "port 8080 is not captured in 1 of 2 target pods"), HaveField("Proxies.Unprotected", int32(1))))
		Expect(env.Client.Delete(ctx, old)).To(Succeed())
		Eventually(statusOf(policy)).Should(And(beIn("Closed"), HaveField("Cause", ""), HaveField("Proxies.Unprotected", int32(0))))
	})

	It("is Conflicted by an older one on another Service of the same pods, and never by a Caller policy", func() {
		newServingService("canary")
		callers := newPolicy("a", onPayments)
		first := newPolicy("b", "target: {service: canary}"+atServer)
		second := newPolicy("c", onPayments+atServer)
		Eventually(statusOf(second)).Should(have("Ready", "True", "Published"))
		newServerPod("payments", "8080")
		Eventually(statusOf(second)).Should(have("Ready", "False", "Conflicted", "Policy b "))
		Eventually(statusOf(callers)).Should(have("Ready", "True", "Published"))
		Expect(env.Client.Delete(ctx, first)).To(Succeed())
		Eventually(statusOf(second)).Should(have("Ready", "True", "Published"))
	})

	It("tells a sidecar that never connected from one that a new leader is missing", func() {
		policy, pod := newPolicy("payments", onPayments+atServer), newServerPod("payments", "8080")
		Eventually(statusOf(policy)).Should(And(beIn("Idle"), have("Enforced", "False", "SidecarsDisconnected", "such as payments")))
		leader.serve(pod, spec.Open)
		Eventually(statusOf(policy)).Should(beIn("Open"))

		leader.stop()
		leader = startLeader()
		leader.reports.StartServing(time.Now())
		Eventually(statusOf(policy)).ShouldNot(beIn("Open"))
		Expect(stored(policy).Status).To(And(beIn("Unknown"), have("Tripped", "True", "FailurePercent")))
		leader.serve(pod, spec.Closed)
		Eventually(statusOf(policy)).Should(And(beIn("Closed"), HaveField("Cause", "")))
	})
})

var _ = It("says which callers of an entrance limit capture no inbound port", func() {
	_, address := newService("payments", 80)
	policy := newPolicy("payments", onPayments+"\nrateLimits: [{name: search, requests: 1, entrance: /search}]")
	blind := newInjectedPod(namespace, "blind")
	leader.connect(blind)
	Eventually(statusOf(policy)).Should(have("Enforced", "False", "NoCallers", "entrance cannot act in 1 pod"))
	leader.call(newServerPod("seeing", "8080"), address, spec.Closed)
	Eventually(statusOf(policy)).Should(And(beIn("Closed"), HaveField("Cause", "")))
	leader.call(blind, address, spec.Closed)
	Eventually(statusOf(policy)).Should(And(HaveField("Proxies.Total", int32(2)), HaveField("Cause", "entrance cannot act in 1 pod")))
})
