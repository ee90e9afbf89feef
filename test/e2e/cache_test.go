//go:build e2e

package e2e

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/fusebox-operator/fusebox/test/internal/checkout"
	"github.com/fusebox-operator/fusebox/test/internal/payments"
)

var _ = Describe("Sharing replies", Label("rules"), func() {
	const goods, reviews = "http://goods/goods?id=7", "http://goods/reviews?id=7"

	It("makes fifty identical GETs one, and gives no user another's reply by coalesce, cache or stale", func() {
		e, target, caller := shopWithExample("sharing", "goods")

		By("coalescing: nothing is cached while the first call hangs")
		target.switchTo(payments.Hang)
		alice := caller.startCalls(times(50, getAs("alice", goods))...)
		Eventually(target.seen).Should(HaveLen(1))
		bob := caller.startCalls(times(50, getAs("bob", goods))...)
		Eventually(target.seen).Should(HaveLen(2))
		target.switchTo(payments.Heal)
		Eventually(alice).Should(Receive(And(HaveLen(50), HaveEach(beItem(7, "alice")))))
		Eventually(bob).Should(Receive(And(HaveLen(50), HaveEach(beItem(7, "bob")))))
		Expect(target.seen()).To(HaveLen(2))

		By("caching")
		for _, user := range []string{"alice", "bob", "carol", "carol"} {
			Expect(caller.send(getAs(user, goods))).To(beItem(7, user))
		}
		Expect(target.seen()).To(HaveLen(3))

		By("evicting on a write")
		Expect(caller.call(goods)).To(getThrough())
		target.clearSeen()
		Expect(caller.send(getAs("alice", goods))).To(beItem(7, "alice"))
		Expect(target.seen()).To(HaveLen(1))

		By("falling back on stale replies")
		for _, user := range []string{"alice", "bob"} {
			Expect(caller.send(getAs(user, reviews))).To(beItem(7, user))
		}
		target.switchTo(payments.Fail)
		for _, user := range []string{"alice", "bob"} {
			Expect(caller.send(getAs(user, reviews))).To(And(beItem(7, user), e.fellBack("stale", "upstream-failure")))
		}
		Expect(caller.send(getAs("carol", reviews))).To(failAtPayments())
	})

	It("collapses each user's GETs into one batch call, and gives each caller its own item, digits intact", func() {
		const big = 9007199254740993 // A float64 would round it.
		_, target, caller := shopWithExample("collapse", "users")
		var requests []checkout.Request
		for _, user := range []string{"alice", "bob"} {
			requests = append(requests, getAs(user, "http://users/users/1"), getAs(user, "http://users/users/2"),
				getAs(user, "http://users/users/9007199254740993"))
		}
		batchOfThree := WithTransform(func(line string) []string {
			return strings.Split(strings.TrimPrefix(line, "GET /users?ids="), ",")
		}, ConsistOf("1", "2", "9007199254740993"))

		// On a busy machine calls may miss each other's window. Their answers must be right every time.
		Eventually(func() []string {
			target.clearSeen()
			Expect(caller.load(0, requests)).To(HaveExactElements(
				beItem(1, "alice"), beItem(2, "alice"), beItem(big, "alice"), beItem(1, "bob"), beItem(2, "bob"), beItem(big, "bob")))
			return target.seen()
		}).Should(HaveExactElements(batchOfThree, batchOfThree))

		Expect(caller.send(get("http://users/users/nobody"))).To(HaveField("Status", "404"))
	})
})
