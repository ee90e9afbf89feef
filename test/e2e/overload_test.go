//go:build e2e

package e2e

import (
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/fusebox-operator/fusebox/test/internal/checkout"
	"github.com/fusebox-operator/fusebox/test/internal/payments"
)

// docs/internals/benchmarks.md quotes what this prints.
var _ = It("A server pushed to three times its capacity keeps its goodput with overload set, and loses it without", Label("limits"), func() {
	const (
		workers, seconds = 3, 10
		capacity         = workers * int(time.Second/payments.SearchTime)
	)
	s, target, clients := shopWithInboundCapture("checkout")
	search := checkout.Request{URL: paymentsURL + "/search", Get: true, Timeout: time.Second}
	push := func(title string) (outcomes []checkout.Outcome, goodput int) {
		target.control("POST", fmt.Sprint("workers/", workers))
		outcomes = clients[0].load(time.Second/time.Duration(3*capacity), times(3*capacity*seconds, search))
		goodput = 100 * len(matching(getThrough(), outcomes)) / (capacity * seconds)
		AddReportEntry(fmt.Sprintf("Three times a capacity of %d a second, %s", capacity, title),
			fmt.Sprintf("goodput %d%%, each second %v%s", goodput, passedEachSecond(outcomes), summary(outcomes)))
		return outcomes, goodput
	}

	e := s.enforceExample("overload")
	// A machine that stalls for a second loses calls whatever the sidecar does, so it may try again.
	Eventually(func(g Gomega) {
		outcomes, _ := push("with overload")
		g.Expect(outcomes).To(ContainElement(e.answered("503", "overloaded")))
		// The queue that forms before the first shed call costs about two seconds, however long the run.
		settled := 0
		for _, passed := range passedEachSecond(outcomes)[seconds/2 : seconds] {
			settled += passed
		}
		g.Expect(100 * settled / (capacity * seconds / 2)).To(BeNumerically(">=", 80))
	}).Should(Succeed())
	Expect(target.sidecarMetrics()).To(MatchRegexp(`fusebox_overload_shed_total\{.*threshold="latency".*\} [1-9]`))
	Eventually(clients[0].load).WithArguments(50*time.Millisecond, times(10, search)).Should(HaveEach(getThrough()))

	s.kubectl("patch", "cb/overload", "--type=json", "--patch",
		`[{"op": "replace", "path": "/spec/overload", "value": {"maxConcurrent": 10000}}]`)
	e.awaitGeneration(2)
	_, without := push("with nothing shed")
	Expect(without).To(BeNumerically("<", 30))
})
