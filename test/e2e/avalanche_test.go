//go:build e2e

package e2e

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/test/internal/checkout"
	"github.com/fusebox-operator/fusebox/test/internal/payments"
)

// docs/internals/benchmarks.md quotes what this prints.
var _ = It("The avalanche: a hung Service takes a healthy one's callers with it, but not under a policy", Serial, Label("rules"), func() {
	const (
		goodsURL, reviewsURL = "http://storefront/goods?id=7", "http://storefront/reviews?id=7"
		// Each page is asked for 20 times a second, for 5 s.
		visits, interval = 100, 25 * time.Millisecond
		giveUpAfter      = 5 * time.Second
	)
	s := newShop()
	s.kubectl("apply", "-f", "test/sample/storefront.yaml")
	visitor := s.start(checkoutPod("visitor", unannotated))[0]
	for _, url := range []string{goodsURL, reviewsURL} {
		Eventually(visitor.send).WithArguments(get(url)).Should(beItem(7, ""))
	}
	pods, err := s.pods("reviews")
	Expect(err).NotTo(HaveOccurred())
	hung := pod{s, pods[0].Name}

	visit := func(title string) (goods, reviews []checkout.Outcome) {
		outcomes := visitor.load(interval, times(visits,
			checkout.Request{URL: goodsURL, Get: true, Timeout: giveUpAfter},
			checkout.Request{URL: reviewsURL, Get: true, Timeout: giveUpAfter}))
		for i := range visits {
			goods, reviews = append(goods, outcomes[2*i]), append(reviews, outcomes[2*i+1])
		}
		AddReportEntry("Avalanche, "+title, "\n/goods"+summary(goods)+"\n/reviews"+summary(reviews))
		return goods, reviews
	}

	goods, reviews := visit("all healthy")
	Expect(append(goods, reviews...)).To(HaveEach(beItem(7, "")))

	By("hanging reviews with no policy")
	hung.clearSeen()
	hung.switchTo(payments.Hang)
	goods, reviews = visit("reviews hangs, no policy")
	Expect(hung.seen()).To(HaveLen(checkout.StorefrontWorkers), "every worker waits on reviews")
	Expect(reviews).To(HaveEach(Not(getThrough())))
	Expect(goods[visits/2:]).To(HaveEach(Not(getThrough())))

	By("hanging reviews under the policy")
	hung.switchTo(payments.Heal)
	e := s.enforceExample("avalanche")
	Eventually(visitor.send).WithArguments(get(reviewsURL)).Should(And(beItem(7, ""), HaveField("Fallback", BeEmpty())))
	hung.switchTo(payments.Hang)
	goods, reviews = visit("reviews hangs, with the policy")
	Expect(goods).To(HaveEach(beItem(7, "")))
	Expect(reviews).To(HaveEach(And(
		Or(e.fellBack("response", "timeout"), e.fellBack("response", "bulkhead-full"), e.fellBack("response", "circuit-open")),
		HaveField("Body", MatchJSON(`{"id": "7", "reviews": [], "degraded": true}`)),
	)))
	Eventually(func() (v1alpha1.PolicyStatus, error) {
		visitor.load(0, times(4, get(reviewsURL)))
		return e.status()
	}).Should(HaveField("LastTrip", Not(BeNil())))

	hung.switchTo(payments.Heal)
	Eventually(visitor.send).WithArguments(get(reviewsURL)).Should(And(beItem(7, ""), HaveField("Fallback", BeEmpty())))
})
