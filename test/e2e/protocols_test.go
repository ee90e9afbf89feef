//go:build e2e

package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/test/internal/payments"
)

var _ = Describe("Protocols", func() {
	It("puts a new policy in force on open keep-alive and gRPC connections, and no call fails", func() {
		urls := []string{paymentsURL, paymentsGRPCURL}
		s, target, _ := smallShop(warmingUp)
		// A circuit for each protocol, so that neither trips on the other's behalf.
		callers := s.start(checkoutPod("http", callingSteadily(urls[0])), checkoutPod("grpc", callingSteadily(urls[1])))
		keepCalling := func() {
			GinkgoHelper()
			for i, caller := range callers {
				Eventually(caller.counts).WithArguments(urls[i]).
					Should(HaveField("Calls", BeNumerically(">", caller.counts(urls[i]).Calls+10)))
				Expect(caller.counts(urls[i])).To(HaveField("Failed", BeZero()))
			}
		}
		keepCalling()
		s.enforce(3, "target: {service: payments}, "+opensAtFirstFailure)
		keepCalling()

		target.switchTo(payments.Fail)
		for i, caller := range callers {
			Eventually(caller.counts).WithArguments(urls[i]).Should(HaveField("Last", beRefusedBy(s)))
		}
		overHTTP := callers[0].counts(urls[0])
		Expect(overHTTP.Reused).To(Equal(overHTTP.Calls-1), "every HTTP call but the first reuses the one connection")
	})

	It("trips on gRPC statuses in trailers, refuses in gRPC, and recovers", func() {
		s, target, caller := smallShop()
		caller.reach(paymentsGRPCURL)
		s.enforce(1, "target: {service: payments, port: grpc}, breaker: {consecutiveFailures: 3, openFor: 10s}")

		target.switchTo(payments.Fail)
		for range 3 {
			Expect(caller.call(paymentsGRPCURL)).To(And(HaveField("Status", "Unavailable"), HaveField("Pod", "payments")))
		}
		Expect(caller.call(paymentsGRPCURL)).
			To(And(beRefusedBy(s), HaveField("Status", "Unavailable"), HaveField("Rule", "ConsecutiveFailures")))
		Expect(caller.call(paymentsURL)).To(failAtPayments(), "the policy names one port")
		Eventually(s.status).Should(beInState(v1alpha1.StateOpen))

		target.switchTo(payments.Heal)
		Eventually(caller.call).WithArguments(paymentsGRPCURL).Should(getThrough())
		Eventually(s.status).Should(beInState(v1alpha1.StateClosed))
	})

	DescribeTable("takes each TCP connection as a call", func(protocol string) {
		s, target, caller := smallShop()
		caller.reach(paymentsTCPURL)
		s.enforce(1, "target: {service: payments, port: tcp, protocol: "+protocol+"}, "+opensAtFirstFailure)
		Expect(caller.call(paymentsTCPURL)).To(HaveField("Pod", "payments"))
		Eventually(s.status).Should(haveCondition(v1alpha1.ConditionEnforced, metav1.ConditionTrue, v1alpha1.ReasonConnectionsOnly))

		target.switchTo(payments.Down)
		Expect(caller.call(paymentsTCPURL)).NotTo(getThrough())
		Eventually(s.status).Should(beInState(v1alpha1.StateOpen))

		target.switchTo(payments.Heal)
		Expect(caller.call(paymentsTCPURL)).To(HaveField("Error", ContainSubstring("connect: connection refused")))
	},
		Entry("when the server speaks first", "Auto"),
		Entry("when the policy says so", "TCP"),
	)
})
