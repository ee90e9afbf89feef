//go:build e2e

package e2e

import (
	"encoding/json"
	"net/url"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/test/internal/payments"
)

var _ = Describe("A fallback", Label("rules"), func() {
	It("names the id that failed, as a JSON string whatever it holds", func() {
		e, _, caller := shopWithExample("fallback-response", "goods")
		Expect(caller.send(get("http://goods/goods?id=7"))).To(And(beItem(7, ""), HaveField("Fallback", BeEmpty())))

		for _, id := range []string{"-1", `", "admin": true, "x": "\`, "茶壶\n"} {
			outcome := caller.send(get("http://goods/goods?id=" + url.QueryEscape(id)))
			Expect(outcome).To(e.fellBack("response", "upstream-failure"))
			var fields map[string]string
			Expect(json.Unmarshal([]byte(outcome.Body), &fields)).To(Succeed(), outcome.Body)
			Expect(fields).To(Equal(map[string]string{"id": id, "name": "unavailable", "because": "upstream-failure"}))
		}

		By("hiding no failure from the breaker, and faking no POST")
		Eventually(func(g Gomega) {
			g.Expect(caller.load(0, times(20, get("http://goods/goods?id=-1")))).To(HaveEach(e.fellBack("response", "circuit-open")))
			g.Expect(caller.call("http://goods/goods")).To(e.answered("503", "circuit-open"))
			g.Expect(e.status()).To(beInState(v1alpha1.StateOpen))
		}).Should(Succeed())
	})

	It("sends GETs to a standby Service, even one made after the policy, and never a POST", func() {
		e, target, caller := shopWithExample("fallback-service", "goods")
		target.switchTo(payments.Fail)
		Expect(caller.send(get("http://goods/goods?id=7"))).To(failAtPayments())

		e.shop.create(paymentsService("goods-standby"))
		standby := e.shop.start(paymentsPod("standby", func(p *corev1.Pod) { p.Labels["app"] = "goods-standby" }))[0]
		Eventually(caller.send).WithArguments(get("http://goods/goods?id=7")).
			Should(And(beItem(7, ""), HaveField("Fallback", "service"), HaveField("Pod", "standby")))
		Expect(caller.call("http://goods/goods")).To(And(Not(getThrough()), HaveField("Fallback", BeEmpty())))
		Expect(standby.seen()).To(HaveEach("GET /goods?id=7"))

		target.switchTo(payments.Heal)
		Eventually(caller.send).WithArguments(get("http://goods/goods?id=7")).Should(And(beItem(7, ""), HaveField("Pod", "payments")))
	})
})

var _ = Describe("Retry", Label("rules"), func() {
	It("repeats a GET up to its limit, and never a POST that was sent", func() {
		_, target, caller := shopWithExample("retry", "goods")
		target.control("POST", "reject/2")
		Expect(caller.send(get("http://goods/goods?id=7"))).To(beItem(7, ""))
		Expect(target.seen()).To(HaveExactElements("GET /goods?id=7", "GET /goods?id=7", "GET /goods?id=7"))

		target.clearSeen()
		target.control("POST", "reject/1")
		Expect(caller.call("http://goods/goods")).To(And(HaveField("Status", "503"), HaveField("Pod", "payments")))
		Expect(target.seen()).To(HaveExactElements("POST /goods"))

		// The budget may cut a call's retries short, and refills with time.
		Eventually(func() []string {
			target.clearSeen()
			target.control("POST", "reject/9")
			Expect(caller.send(get("http://goods/goods?id=7"))).To(And(HaveField("Status", "503"), HaveField("Pod", "payments")))
			return target.seen()
		}).WithPolling(time.Second).Should(HaveLen(3))
	})
})
