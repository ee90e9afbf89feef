//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"

	"github.com/fusebox-operator/fusebox/test/internal/checkout"
	"github.com/fusebox-operator/fusebox/test/internal/payments"
)

var _ = Describe("A bulkhead", Label("rules"), func() {
	It("with a pool of 2 and a queue of 5 takes 7 of 8 slow calls", func() {
		e, target, caller := shopWithExample("bulkhead", "payments")
		target.switchTo(payments.Hang)
		var calls []<-chan []checkout.Outcome
		for range 8 {
			calls = append(calls, caller.startCalls(checkout.Request{URL: paymentsURL}))
		}
		var ended []checkout.Outcome
		collect := func() []checkout.Outcome {
			for _, call := range calls {
				if len(call) > 0 {
					ended = append(ended, <-call...)
				}
			}
			return ended
		}
		Eventually(collect).Should(HaveExactElements(e.answered("503", "bulkhead-full")))
		Eventually(target.seen).Should(HaveLen(2))

		target.switchTo(payments.Heal)
		Eventually(collect).Should(HaveLen(8))
		Expect(ended[1:]).To(HaveEach(getThrough()))
		Expect(target.seen()).To(HaveLen(7))
	})

	It("with an adaptive limit sheds the excess when capacity halves, and admitted calls stay fast", Serial, func() {
		// 200 calls a second keep 20 workers busy: 24 have room to spare, and 12 do not.
		const interval, workers = payments.SearchTime / 20, 24
		e, target, caller := shopWithExample("adaptive-limit", "search")
		var latest []checkout.Outcome
		// offer calls for 3 s, and returns the calls admitted in the last 2.
		offer := func(workers int) []checkout.Outcome {
			const perSecond = int(time.Second / interval)
			target.control("POST", fmt.Sprint("workers/", workers))
			latest = caller.load(interval, times(3*perSecond, get("http://search/search")))[perSecond:]
			Expect(latest).To(HaveEach(Or(getThrough(), e.answered("503", "bulkhead-full"))))
			return matching(getThrough(), latest)
		}
		// An admitted call waits for those ahead of it. Unlike its latency, their number does not depend on the machine.
		findAhead := func(most int) types.GomegaMatcher { return WithTransform(medianAhead, BeNumerically("<=", most)) }

		Eventually(offer).WithArguments(workers).WithPolling(0).Should(findAhead(workers))
		AddReportEntry("Adaptive limit, full capacity", summary(latest))

		By("halving the workers: a call should find no more queued than are being served")
		began := time.Now()
		Eventually(offer).WithArguments(workers / 2).WithPolling(0).Should(findAhead(workers))
		adaptive := matching(getThrough(), latest)
		Expect(latest).To(ContainElement(e.answered("503", "bulkhead-full")))
		AddReportEntry(fmt.Sprintf("Adaptive limit, %v after capacity halved", time.Since(began).Round(time.Second)), summary(latest))

		By("keeping only the fixed limit of 200")
		e.shop.kubectl("patch", "cb/"+e.name, "--type=merge", "--patch", `{"spec": {"bulkhead": {"adaptive": null}}}`)
		e.awaitGeneration(2)
		fixed := offer(workers / 2)
		AddReportEntry("The fixed limit alone, capacity halved", summary(latest))
		Expect(medianAhead(fixed)).To(BeNumerically(">", 2*workers))
		Expect(percentile(50, adaptive)).To(BeNumerically("<", percentile(50, fixed)))
	})
})

func medianAhead(searches []checkout.Outcome) int {
	GinkgoHelper()
	Expect(searches).NotTo(BeEmpty())
	var ahead []int
	for _, search := range searches {
		var found payments.Found
		Expect(json.Unmarshal([]byte(search.Body), &found)).To(Succeed())
		ahead = append(ahead, found.Ahead)
	}
	slices.Sort(ahead)
	return ahead[len(ahead)/2]
}
