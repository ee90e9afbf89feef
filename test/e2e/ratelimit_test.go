//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/test/internal/checkout"
	"github.com/fusebox-operator/fusebox/test/internal/payments"
)

var pay = checkout.Request{URL: paymentsURL}

var _ = Describe("A rate limit", Ordered, ContinueOnFailure, Label("limits"), func() {
	var (
		s              shop
		target, caller pod
	)

	BeforeAll(func() { s, target, caller = smallShop() })
	BeforeEach(func() {
		target.switchTo(payments.Heal)
		target.clearSeen()
	})

	It("of 20 a second lets 20 a second through, and tells the rest when to come back", func() {
		e := s.enforceExampleForSpec("rate-limit")
		outcomes := caller.load(5*time.Millisecond, times(600, pay))
		AddReportEntry("20 a second, pushed at 200: passed each second, the first with the full bucket",
			fmt.Sprint(passedEachSecond(outcomes)))
		expectBucket(outcomes, 20, time.Second, And(e.limited(), HaveField("RetryAfter", "1")))
		Expect(len(target.seen())).To(And(Equal(len(matching(getThrough(), outcomes))), BeNumerically(">", 40)))
		Expect(caller.load(0, times(60, checkout.Request{URL: paymentsGRPCURL}))).To(ContainElement(
			And(e.answered("ResourceExhausted", "rate-limited"), HaveField("RetryAfter", MatchRegexp(`^\d+$`)))))
	})

	It("with a warm-up starts at a third, reaches the whole, and cools when idle", func() {
		const period = 5 * time.Second
		e := s.enforceExampleForSpec("warm-up")
		push := func(seconds int) []int {
			return passedEachSecond(caller.load(time.Second/150, times(150*seconds, pay)))
		}
		warming := push(6)
		Eventually(func() []int { return push(2) }).Should(ContainElement(BeNumerically(">=", 90)))
		time.Sleep(period) // Idleness is the thing tested: any call to look would be load.
		cooled := push(1)
		AddReportEntry("100 a second with a warm-up of 5 s, pushed at 150: passed each second",
			fmt.Sprint(warming, ", and after 5 s idle ", cooled[0]))
		Expect(warming[0]).To(BeNumerically("<", 80))
		Expect(cooled[0]).To(BeNumerically("<", 80))

		By("lowering it below coldFactor")
		s.kubectl("patch", "cb/warm-up", "--type=json", "--patch", `[{"op": "replace", "path": "/spec/rateLimits/0/requests", "value": 2}]`)
		e.awaitGeneration(2)
		Expect(caller.load(0, times(10, pay))).To(ContainElement(e.limited()))
		Eventually(caller.send).WithArguments(pay).Should(getThrough())
	})

	It("with a queue takes 6 of 10 simultaneous calls, evenly spaced", func() {
		const spacing = 200 * time.Millisecond
		e := s.enforceExampleForSpec("pacing")
		outcomes := caller.load(0, times(10, pay))
		Expect(outcomes).To(HaveEach(Or(getThrough(), e.limited())))
		began, _ := timeSpan(outcomes)
		passed := matching(getThrough(), outcomes)
		slices.SortFunc(passed, byEnd)
		var ends []time.Duration
		for i, outcome := range passed {
			ends = append(ends, outcome.Ended().Sub(began).Round(time.Millisecond))
			Expect(ends[i]).To(BeNumerically(">=", time.Duration(i)*spacing))
		}
		AddReportEntry("5 a second with maxWait 1050ms, of 10 at once: answered after", fmt.Sprint(ends))
		Expect(len(passed)).To(BeNumerically(">=", 6))
		// A call that reaches the sidecar 150 ms late rightly finds a place, so a slow machine may try again.
		if len(passed) > 6 {
			Eventually(func() []checkout.Outcome {
				return matching(getThrough(),
					caller.load(0, times(10, pay)))
			}).WithPolling(2 * spacing).Should(HaveLen(6))
		}
	})

	It("with a key holds each hot value to its own count", func() {
		e := s.enforceExampleForSpec("hot-keys")
		for id, count := range map[int]int{1: 5, 2: 5, 42: 12} {
			expectBucket(caller.load(0, times(20, get(fmt.Sprintf("%s/goods?id=%d", paymentsURL, id)))), count, time.Minute, e.limited())
		}
		Expect(caller.load(0, times(20, pay))).To(HaveEach(getThrough()))
	})

	It("with whileBusy refuses reads only while writes are busy", func() {
		e, read := s.enforceExampleForSpec("while-busy"), get(paymentsURL)
		Expect(caller.load(0, times(30, read))).To(HaveEach(getThrough()))
		outcomes := caller.load(10*time.Millisecond, times(50, pay, read))
		var reads []checkout.Outcome
		for pair := range slices.Chunk(outcomes, 2) {
			Expect(pair[0]).To(getThrough())
			reads = append(reads, pair[1])
		}
		Expect(reads).To(ContainElement(e.limited()))
		Eventually(caller.load).WithArguments(time.Duration(0), times(30, read)).Should(HaveEach(getThrough()))
	})

	It("that refuses would-be probes does not leave the breaker half-open", func() {
		e := s.enforceExampleForSpec("limit-and-breaker")
		target.switchTo(payments.Fail)
		Expect(caller.send(pay)).To(failAtPayments())
		target.switchTo(payments.Heal)
		Eventually(caller.send).WithArguments(pay).Should(e.limited())
		Eventually(e.status).Should(beInState(v1alpha1.StateHalfOpen))
		Expect(caller.load(0, times(10, pay))).To(HaveEach(e.limited()))

		e.set("/rateLimits/0/per", "100ms")
		Eventually(caller.send).WithArguments(pay).Should(Not(e.limited()))
		Eventually(e.status).Should(beInState(v1alpha1.StateClosed))
		Expect(target.seen()).To(HaveLen(2), "the failure, and one probe")
	})
})
