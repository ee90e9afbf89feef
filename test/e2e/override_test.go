//go:build e2e

package e2e

import (
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/test/internal/payments"
)

var _ = Describe("An override", Label("rules"), func() {
	It("of the Service's owner stops a caller in another namespace that has its own policy, until it expires", func() {
		owner, target, neighbour := smallShop()
		other := newShop()
		stranger, url := other.start(checkoutPod("checkout"))[0], fmt.Sprintf("%s.%s", paymentsURL, owner)
		stranger.reach(url)
		other.applyPolicy(fmt.Sprintf("target: {service: payments, namespace: %s}, %s", owner, opensAtFirstFailure))
		stranger.callUnder("payments", url)

		owner.kubectl("apply", "-f", "examples/override.yaml")
		e := example{shop: owner, name: "override"}
		forcedOpen := And(e.answered("503", "circuit-open"), HaveField("Rule", "Override"))
		Eventually(neighbour.call).WithArguments(paymentsURL).Should(forcedOpen)
		Eventually(stranger.call).WithArguments(url).Should(forcedOpen)
		Eventually(e.status).Should(And(beInState(v1alpha1.StateForcedOpen), HaveField("Cause", ContainSubstring("database failover"))))
		Expect(owner.kubectl("get", "cb")).To(MatchRegexp(`override +payments +ForcedOpen `))
		target.clearSeen()
		Expect(stranger.dial(url)).To(forcedOpen)
		Expect(target.seen()).To(BeEmpty())

		By("letting it expire")
		until := time.Now().Add(4 * time.Second).Truncate(time.Second)
		e.set("/override/until", until.UTC().Format(time.RFC3339))
		Eventually(stranger.call).WithArguments(url).Should(getThrough())
		Expect(time.Now()).To(BeTemporally(">=", until))
		Eventually(neighbour.call).WithArguments(paymentsURL).Should(getThrough())
		Eventually(e.status).Should(beInState(v1alpha1.StateClosed))

		By("finding the caller's own policy in force again")
		target.switchTo(payments.Fail)
		stranger.trip(url)
	})
})

var _ = Describe("Observe mode", Label("rules"), func() {
	It("shows WouldOpen and changes no call", func() {
		e, target, caller := shopWithExample("observe", "payments")
		target.switchTo(payments.Fail)
		for range 10 {
			Expect(caller.call(paymentsURL)).To(failAtPayments())
		}
		Eventually(e.status).Should(And(
			beInState(v1alpha1.StateWouldOpen),
			haveCondition(v1alpha1.ConditionEnforced, metav1.ConditionFalse, v1alpha1.ReasonObserveOnly),
		))
		Expect(e.shop.kubectl("get", "cb")).To(MatchRegexp(`observe +payments +WouldOpen `))
		target.switchTo(payments.Heal)
		Expect(caller.call(paymentsURL)).To(And(getThrough(), HaveField("Policy", BeEmpty())))
		Expect(target.seen()).To(HaveLen(11))

		By("enforcing it")
		e.set("/mode", v1alpha1.ModeEnforce)
		target.switchTo(payments.Fail)
		Eventually(caller.call).WithArguments(paymentsURL).Should(e.answered("503", "circuit-open"))
		Eventually(e.status).Should(beInState(v1alpha1.StateOpen))
	})
})
