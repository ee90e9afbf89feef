//go:build e2e

package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/test/internal/payments"
)

// createWithoutNFTables creates an injected pod whose rules the kernel refuses.
// The node has nftables, so the pod lacks the right to use them.
func (s shop) createWithoutNFTables(p *corev1.Pod) pod {
	GinkgoHelper()
	Expect(s.admit(p)).To(haveSidecar())
	p.Spec.InitContainers[1].SecurityContext.Capabilities.Add = nil
	s.create(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: p.Name, Labels: p.Labels, Annotations: p.Annotations}, Spec: p.Spec})
	return pod{s, p.Name}
}

var _ = It("Without nftables a caller starts unprotected, a server does not start, and Events and the status say so", Label("hard"), func() {
	const cause = "The nftables rules could not be installed"
	s, target, _ := openShop()
	s.applyPolicy("target: {service: payments}, " + opensAtFirstFailure)
	server := s.createWithoutNFTables(paymentsPod("server", capturing("8080"), func(p *corev1.Pod) { p.Labels["app"] = "server" }))
	bare := s.createWithoutNFTables(checkoutPod("bare"))
	Eventually(s.events).WithArguments(server.name).Should(haveEvent(corev1.EventTypeWarning, "NotCaptured", "so the pod is not started"))
	Expect(server.get()).To(HaveField("Status.Phase", corev1.PodPending))

	s.ready(bare.name).reach(paymentsURL)
	Eventually(s.events).WithArguments(bare.name).Should(haveEvent(corev1.EventTypeWarning, "NotCaptured", cause))
	Eventually(s.status).Should(And(beInState(v1alpha1.StateIdle), haveCondition(
		v1alpha1.ConditionEnforced, metav1.ConditionFalse, v1alpha1.ReasonNotCaptured, HaveField("Message", ContainSubstring(cause)))))

	By("starting another caller where capture works")
	protected := s.start(checkoutPod("protected"))[0]
	protected.reach(paymentsURL)
	Eventually(s.status).Should(And(
		beInState(v1alpha1.StateClosed), HaveField("Cause", "capture failed in 1 pod"),
		HaveField("Conditions", ContainElement(HaveField("Message", ContainSubstring("bare: "+cause))))))
	target.switchTo(payments.Fail)
	protected.trip(paymentsURL)
	Expect(bare.load(0, times(3, pay))).To(HaveEach(failAtPayments()))
})
