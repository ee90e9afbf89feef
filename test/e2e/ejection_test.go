//go:build e2e

package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/test/internal/checkout"
	"github.com/fusebox-operator/fusebox/test/internal/payments"
)

var _ = DescribeTable("Ejection takes out the one of three pods that fails, and takes it back when it heals", Label("rules"), func(url string) {
	s := newShop()
	s.create(paymentsService("payments"))
	started := s.start(paymentsPod("good-1"), paymentsPod("good-2"), paymentsPod("bad"), checkoutPod("checkout"))
	bad, caller := started[2], started[3]
	caller.reach(url)
	e := s.enforceExample("ejection")
	// One call at a time, on one connection, which kube-proxy alone would keep on one pod.
	calls := func() (outcomes []checkout.Outcome) {
		for range 30 {
			outcomes = append(outcomes, caller.call(url))
		}
		Expect(outcomes).To(HaveEach(Or(getThrough(), HaveField("Pod", "bad"))), "only the bad pod fails, and no call is refused")
		return outcomes
	}
	allThree := And(HaveEach(getThrough()), ContainElements(HaveField("Pod", "good-1"), HaveField("Pod", "good-2"),
		HaveField("Pod", "bad")))
	Eventually(calls).Should(allThree)

	bad.switchTo(payments.Fail)
	Eventually(func() (v1alpha1.PolicyStatus, error) {
		calls()
		return e.status()
	}).Should(And(
		beInState(v1alpha1.StateClosed),
		HaveField("Circuits", ConsistOf(And(
			HaveField("State", v1alpha1.StateEjected),
			HaveField("EjectedPod", "bad"),
			HaveField("Target", ContainSubstring("@"+bad.current().Status.PodIP+":")),
		))),
	))
	// Now only a probe fails, once in 5 s at most.
	Eventually(calls).Should(HaveEach(getThrough()))

	bad.switchTo(payments.Heal)
	Eventually(calls).Should(allThree)
	Eventually(e.status).Should(And(beInState(v1alpha1.StateClosed), HaveField("Circuits", BeEmpty())))
	Expect(caller.sidecarMetrics()).To(And(
		MatchRegexp(`(?m)^fusebox_circuit_trips_total\{.*\} 0$`),
		Not(MatchRegexp(`(?m)^fusebox_circuit_trips_total\{.*\} [1-9]`)),
	), "the Service's breaker never opened")
},
	Entry("over HTTP", paymentsURL),
	Entry("over gRPC", paymentsGRPCURL),
)
