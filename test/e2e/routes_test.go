//go:build e2e

package e2e

import (
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/test/internal/checkout"
	"github.com/fusebox-operator/fusebox/test/internal/payments"
)

var _ = Describe("Routes", Label("rules"), func() {
	const refund = paymentsURL + "/orders/42/refund"
	charge := func(tenant string) checkout.Request {
		return checkout.Request{URL: paymentsURL + "/charge", Header: http.Header{"X-Tenant": {tenant}}}
	}
	var (
		e              example
		target, caller pod
	)

	BeforeEach(func() {
		e, target, caller = shopWithExample("routes", "payments")
		target.switchTo(payments.Fail)
		for range 3 {
			Expect(caller.send(charge("acme"))).To(failAtPayments())
		}
		target.switchTo(payments.Heal)
	})

	It("open one tenant's circuit on one route, and show its key only as a hash", func() {
		Expect(caller.send(charge("acme"))).To(e.answered("503", "circuit-open"))
		Expect(caller.send(charge("globex"))).To(getThrough())
		Expect(caller.call(refund)).To(getThrough())
		Expect(caller.call(paymentsURL)).To(getThrough())

		Eventually(e.status).Should(And(
			beInState(v1alpha1.StateOpen),
			HaveField("Circuits", ConsistOf(And(HaveField("Route", "charge"), HaveField("Key", MatchRegexp(`^[0-9a-f]{16}$`))))),
		))
		Expect(e.shop.kubectl("get", "cb,events", "--output=yaml")).NotTo(ContainSubstring("acme"))
		Expect(caller.log(v1alpha1.ProxyContainer)).NotTo(ContainSubstring("acme"))
		Expect(caller.sidecarMetrics()).To(And(
			ContainSubstring(`route="charge",state="Open"} 1`),
			ContainSubstring(`route="refund",state="Closed"} 1`),
			ContainSubstring(`route="refund",outcome="success"} 1`),
			ContainSubstring(`route="default",outcome="success"} 1`),
			Not(ContainSubstring("acme")),
		))
	})

	It("with a bad regular expression are Invalid, while the sidecar keeps its last good rules", func() {
		const pathRegex = "/routes/1/matches/0/pathRegex"
		e.set(pathRegex, "/orders/([0-9]+/refund")
		Eventually(e.status).Should(haveCondition(v1alpha1.ConditionReady, metav1.ConditionFalse, v1alpha1.ReasonInvalid,
			HaveField("Message", ContainSubstring("routes[1].matches[0].pathRegex"))))
		Consistently(caller.send).WithArguments(charge("acme")).Should(e.answered("503", "circuit-open"))
		Expect(caller.call(refund)).To(getThrough())
		Expect(caller.sidecarMetrics()).To(ContainSubstring(`route="refund",outcome="success"} 1`))

		e.set(pathRegex, "/orders/([0-9]+)/refund")
		e.awaitGeneration(3)
		Expect(e.status()).To(haveCondition(v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonPublished))
		Expect(caller.send(charge("acme"))).To(e.answered("503", "circuit-open"))
	})
})
