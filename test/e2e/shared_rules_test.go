//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	corev1 "k8s.io/api/core/v1"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/test/internal/checkout"
	"github.com/fusebox-operator/fusebox/test/internal/payments"
)

// shopWithCallers is a shop with that many injected callers, which have reached payments.
func shopWithCallers(count int) (s shop, target pod, callers []pod) {
	GinkgoHelper()
	var pods []*corev1.Pod
	for i := range count {
		pods = append(pods, checkoutPod(fmt.Sprint("checkout-", i)))
	}
	s, target, callers = openShop(pods...)
	for _, caller := range callers {
		caller.reach(paymentsURL)
	}
	return s, target, callers
}

var _ = Describe("A set of callers", Serial, Label("limits"), func() {
	It("of five shares 100 a second as demand and replicas change, and keeps its shares without the operator", func() {
		s, target, callers := shopWithCallers(5)
		s.enforceExampleIn(5, "shared-limit")
		settles := func(after string) {
			GinkgoHelper()
			const watched = 4
			time.Sleep(watched * time.Second) // Only for the figure.
			AddReportEntry("100 a second shared: admitted in each second after "+after, fmt.Sprint(target.arrivals(watched)))
			Eventually(target.arrivals).WithArguments(2).Should(HaveEach(BeNumerically("~", 100, 10)))
		}
		demand := func(perSecond ...int) {
			for i, caller := range callers {
				caller.pace(paymentsURL, perSecond[i])
			}
		}

		demand(150, 60, 20, 10, 5)
		settles("demands of 150, 60, 20, 10 and 5")
		// The old shares would now admit 50.
		demand(5, 10, 20, 60, 150)
		settles("those demands were reversed")
		s.kubectl("delete", "pod", callers[4].name, "--wait=false")
		settles("the busiest pod was deleted")
		s.start(checkoutPod("newcomer"))[0].pace(paymentsURL, 100)
		settles("a new pod began to ask for 100")

		DeferCleanup(install)
		stopOperator()
		settles("the operator was stopped")
	})

	It("of twenty quiet ones opens together, but not for one broken caller", func() {
		const minimumCalls, interval = 40, 100 * time.Millisecond
		s, target, callers := shopWithCallers(20)
		e := s.enforceExampleIn(20, "shared-breaker")
		refused := e.answered("503", "circuit-open")
		open := func(pods int32) types.GomegaMatcher {
			return And(beInState(v1alpha1.StateOpen), HaveField("Proxies.Open", pods))
		}
		together := func(requests []checkout.Request) []checkout.Outcome {
			outcomes := make([][]checkout.Outcome, len(callers))
			var loads sync.WaitGroup
			for i, caller := range callers {
				loads.Go(func() {
					defer GinkgoRecover()
					outcomes[i] = caller.load(interval, requests)
				})
			}
			loads.Wait()
			return slices.Concat(outcomes...)
		}

		target.switchTo(payments.Fail)
		failed := matching(failAtPayments(), together(times(minimumCalls-1, pay)))
		Eventually(e.status).Should(open(20))
		Expect(together(times(1, pay))).To(HaveEach(refused))
		slices.SortFunc(failed, byEnd)
		AddReportEntry("Twenty quiet callers: from the failure that met the rule to the last that any of them let through",
			fmt.Sprintf("%v, each calling every %v",
				failed[len(failed)-1].Ended().Sub(failed[minimumCalls-1].Ended()).Round(time.Millisecond), interval))

		By("starting afresh, with one caller whose every call fails")
		target.switchTo(payments.Heal)
		s.kubectl("delete", "cb/"+e.name)
		Eventually(together).WithArguments(times(1, pay)).Should(HaveEach(getThrough()))
		s.enforceExampleIn(20, e.name)
		broken, bad := callers[0], get(paymentsURL+"/goods?id=none")
		callers = callers[1:]
		Expect(together(times(1, pay))).To(HaveEach(getThrough()))
		// The sum meets the rule from its 21st call, a second before it opens by itself.
		Expect(broken.load(interval/2, times(minimumCalls, bad))).To(HaveEach(failAtPayments()))
		Eventually(e.status).Should(open(1))
		Expect(together(times(10, pay))).To(HaveEach(getThrough()))
		Expect(broken.send(pay)).To(refused)
	})
})
