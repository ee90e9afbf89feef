//go:build e2e

package e2e

import (
	"fmt"
	"net"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/test/internal/checkout"
	"github.com/fusebox-operator/fusebox/test/internal/payments"
)

var _ = Describe("A policy's target", func() {
	Context("a host", func() {
		var (
			s               shop
			outside, caller pod
		)

		// A pod behind no Service, in another namespace, stands in for a server outside the cluster.
		BeforeEach(func() {
			outside = newShop().start(paymentsPod("outside"))[0]
			s = newShop()
			s.applyPolicy(`target: {host: "*.bank.test"}, ` + opensAtFirstFailure)
			caller = s.start(checkoutPod("checkout", func(p *corev1.Pod) {
				p.Spec.HostAliases = []corev1.HostAlias{{IP: outside.current().Status.PodIP,
					Hostnames: []string{"api.bank.test", "api.other.test"}}}
			}))[0]
		})

		It("is matched by the Host header", func() {
			outside.switchTo(payments.Fail)
			caller.trip("http://api.bank.test:8080")
			Eventually(s.status).Should(HaveField("Circuits", ConsistOf(HaveField("Target", "api.bank.test"))))
			for range 3 {
				Expect(caller.call("http://api.other.test:8080")).To(failAtPayments())
			}
		})

		It("is matched by the TLS server name", func() {
			const bank, other = "https://api.bank.test:8443", "https://api.other.test:8443"
			caller.reach(bank)
			Eventually(s.status).Should(beInState(v1alpha1.StateClosed))

			outside.switchTo(payments.Down)
			Expect(caller.dial(bank)).NotTo(getThrough())
			Eventually(s.status).Should(HaveField("Circuits", ConsistOf(HaveField("Target", "api.bank.test"))))

			outside.switchTo(payments.Heal)
			Expect(caller.dial(bank)).To(HaveField("Error", ContainSubstring("connection reset")))
			Expect(caller.dial(other)).To(getThrough())
		})
	})

	It("a selector gives each matching Service a circuit of its own", func() {
		s := newShop()
		for name, tier := range map[string]string{"cards": "money", "invoices": "money", "search": "other"} {
			service := paymentsService(name)
			service.Labels, service.Spec.Selector = map[string]string{"tier": tier}, map[string]string{"app": "payments"}
			s.create(service)
		}
		started := s.start(paymentsPod("payments"), checkoutPod("checkout"))
		target, caller := started[0], started[1]
		for _, url := range []string{"http://cards", "http://invoices", "http://search"} {
			caller.reach(url)
		}
		s.enforce(1, "target: {serviceSelector: {matchLabels: {tier: money}}}, "+opensAtFirstFailure)

		target.switchTo(payments.Fail)
		caller.trip("http://cards")
		Eventually(s.status).Should(HaveField("Circuits", ConsistOf(HaveField("Target", s.key("cards").String()))))
		Expect(caller.call("http://invoices")).To(failAtPayments())
		Expect(caller.call("http://invoices")).To(beRefusedBy(s))
		for range 3 {
			Expect(caller.call("http://search")).To(failAtPayments())
		}
	})

	It("a headless Service is reached at the very pod that was dialled, each with its own circuit", func() {
		s := newShop()
		service := paymentsService("payments")
		service.Spec.ClusterIP = corev1.ClusterIPNone
		s.create(service)
		member := func(name, hostname string) *corev1.Pod {
			return paymentsPod(name, func(p *corev1.Pod) { p.Spec.Hostname, p.Spec.Subdomain = hostname, "payments" })
		}
		url := func(hostname string) string { return fmt.Sprintf("http://%s.payments:%d", hostname, payments.HTTPPort) }
		started := s.start(member("first", "a"), member("sibling", "b"), checkoutPod("checkout"))
		first, sibling, caller := started[0], started[1], started[2]
		caller.reach(url("a"))
		caller.reach(url("b"))
		s.enforce(1, "target: {service: payments}, "+opensAtFirstFailure)

		for range 5 {
			Expect(caller.dial(url("a"))).To(HaveField("Pod", "a"))
			Expect(caller.dial(sibling.urlByIP())).To(HaveField("Pod", "b"))
			Expect(caller.send(checkout.Request{URL: first.urlByIP(), Host: "b.payments"})).To(HaveField("Pod", "a"))
			Expect(caller.send(checkout.Request{URL: first.urlByIP(), Host: "unexpected.test"})).To(HaveField("Pod", "a"))
		}

		By("failing one pod")
		first.switchTo(payments.Fail)
		caller.trip(first.urlByIP())
		Expect(caller.dial(url("a"))).To(beRefusedBy(s))
		Expect(caller.dial(url("b"))).To(And(getThrough(), HaveField("Pod", "b")))

		By("replacing it")
		s.kubectl("delete", "pod", first.name)
		replacement := s.start(member("replacement", "a"))[0]
		Eventually(func() checkout.Outcome {
			outcome := caller.dial(url("a"))
			Expect(outcome.Pod).NotTo(Equal("b"))
			return outcome
		}).Should(getThrough())
		replacement.switchTo(payments.Fail)
		caller.trip(replacement.urlByIP())
	})

	Context("on a dual-stack cluster", func() {
		BeforeEach(func() {
			if _, err := shop("default").tryKubectl("{apiVersion: v1, kind: Service, metadata: {name: probe}, spec: {ipFamilies: [IPv6], ports: [{port: 80}]}}",
				"create", "--dry-run=server", "-f", "-"); err != nil {
				Skip("this cluster has no IPv6")
			}
		})

		// shopWith returns the Service's addresses as URLs, which the caller has reached.
		shopWith := func(families ...corev1.IPFamily) (target, caller pod, urls []string) {
			s := newShop()
			service := paymentsService("payments")
			service.Spec.IPFamilies = families
			if len(families) > 1 {
				service.Spec.IPFamilyPolicy = new(corev1.IPFamilyPolicyRequireDualStack)
			}
			s.create(service)
			started := s.start(paymentsPod("payments"), checkoutPod("checkout"))
			for _, ip := range service.Spec.ClusterIPs {
				urls = append(urls, "http://"+net.JoinHostPort(ip, "80"))
				started[1].reach(urls[len(urls)-1])
			}
			s.enforce(1, "target: {service: payments}, "+opensAtFirstFailure)
			return started[0], started[1], urls
		}

		It("an IPv6 Service trips", func() {
			target, caller, _ := shopWith(corev1.IPv6Protocol)
			target.switchTo(payments.Fail)
			caller.trip(paymentsURL)
		})

		It("a dual-stack Service has one circuit for both its addresses", func() {
			target, caller, urls := shopWith(corev1.IPv6Protocol, corev1.IPv4Protocol)
			target.switchTo(payments.Fail)
			caller.trip(urls[0])
			Expect(caller.call(urls[1])).To(beRefusedBy(caller.shop))
		})

		It("a pod with IPv6 disabled starts and trips", func() {
			s, target, caller := smallShop(withShell, func(p *corev1.Pod) {
				p.Spec.SecurityContext = &corev1.PodSecurityContext{
					Sysctls: []corev1.Sysctl{{Name: "net.ipv6.conf.all.disable_ipv6", Value: "1"}},
				}
			})
			Expect(caller.shell("cat /proc/net/if_inet6")).To(BeEmpty())
			s.enforce(1, "target: {service: payments}, "+opensAtFirstFailure)
			target.switchTo(payments.Fail)
			caller.trip(paymentsURL)
		})
	})
})
