//go:build e2e

package e2e

import (
	"fmt"
	"net"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/test/internal/payments"
)

// Each call is made from a pod with no sidecar too, which shows that the expected result is the client's own.
var _ = Describe("A real client's connect tells the truth", Label("capture"), Ordered, ContinueOnFailure, func() {
	var (
		s shop
		// down is Ready, but listens on none of its Service's ports.
		alive, down, injected pod
		both                  []pod
	)

	BeforeAll(func() {
		s = newShop()
		clusterIP := map[string]string{}
		for _, name := range []string{"payments", "down", "empty"} {
			service := paymentsService(name)
			service.Spec.Ports = append(service.Spec.Ports, servicePort("postgres", postgresPort, postgresPort))
			s.create(service)
			clusterIP[name] = service.Spec.ClusterIP
		}
		servers := s.start(paymentsPod("payments", withPostgres), paymentsPod("down", func(p *corev1.Pod) { p.Labels["app"] = "down" }))
		alive, down = servers[0], servers[1]
		down.switchTo(payments.Down)

		downIPs := down.current().Status.PodIPs
		options := []podOption{
			withShell, withPython, withIdle("node", nodeImage), withIdle("psql", postgresImage),
			withNginx(clusterIP["down"], clusterIP["payments"]),
			// Resolvers reorder the addresses of the pod's own subnet, but not cluster IPs.
			resolving("two.bank.test", clusterIP["down"], clusterIP["payments"]),
			resolving("dual.bank.test", downIPs[len(downIPs)-1].IP, alive.current().Status.PodIP),
			resolving("gone.bank.test", downIPs[0].IP),
			func(p *corev1.Pod) {
				// Debian's busybox lacks -z. "-e true" likewise connects, sends nothing and succeeds.
				probes := fmt.Sprintf(`for to in "%s 80" "%s 80" "%s 8080" "%s 1"; do nc -w 1 $to -e true 2>/dev/null && echo up || echo down; done`,
					clusterIP["empty"], clusterIP["down"], downIPs[0].IP, alive.current().Status.PodIP)
				p.Spec.Containers = append(p.Spec.Containers, script("start-up", probes+"; sleep 3600"))
			},
		}
		both = s.start(checkoutPod("plain", append(options, unannotated)...), checkoutPod("checkout", options...))
		injected = both[1]
		Expect(both[0].get()).To(haveNoSidecar())
		for _, p := range both {
			p.reach(paymentsURL)
		}
	})

	It("nc fails from the first try on a Service with no endpoint, a Ready pod that is not listening, and a closed port", func() {
		for _, p := range both {
			Eventually(p.log).WithArguments("start-up").Should(Equal(strings.Repeat("down\n", 4)), p.name)
			Expect(p.run("shell", "sh", "-c", `for to in empty empty down down payments payments; do
  nc -w 1 $to 80 -e true 2>/dev/null && echo $to; done`)).To(Equal("payments\npayments"), p.name)
		}
		Expect(injected.connectTo("payments:80", "down:80", "empty:80")).To(HaveExactElements("captured", "refused", "refused"))
	})

	It("a silent host fails nc, and meets the connect timeout rather than the read timeout", func() {
		ip := down.current().Status.PodIP
		s.firewall().set(fmt.Sprintf("ip daddr %s tcp dport %d drop", ip, payments.GRPCPort))
		for _, p := range both {
			Expect(p.run("shell", "nc", "-w", "1", ip, "9090", "-e", "true")).To(ContainSubstring("timed out"), p.name)
			Expect(p.connectTo("down:9090")).To(HaveExactElements("timed out"), p.name)
			Expect(p.run("python", "curl", "-sS", "--connect-timeout", "1", "--max-time", "40", "http://down:9090")).
				To(MatchRegexp(`\(28\) (Failed to connect|Connection time)`), p.name)
		}
	})

	It("nginx sends a POST to its backup when the primary is dead", func() {
		for _, p := range both {
			Expect(p.run("python", "curl", "-sS", "--data", "amount=42", nginxURL, nginxURL, nginxURL)).To(Equal("paid\npaid\npaid"), p.name)
		}
	})

	Describe("a name whose first address is dead, or whose IPv6 is, is reached at the other", func() {
		const two, dual = "http://two.bank.test", "http://dual.bank.test:8080"
		expectReached := func(callers ...pod) {
			GinkgoHelper()
			for _, p := range callers {
				for client, fetch := range fetchers {
					for _, url := range []string{two, dual} {
						Expect(fetch(p, url)).To(HaveExactElements("paid", "paid", "paid"), "%s in %s, for %s", client, p.name, url)
					}
				}
			}
		}

		It("with no policy", func() {
			Expect(injected.python(`
import socket
for name in "two.bank.test", "dual.bank.test":
    print(socket.getaddrinfo(name, 80)[0][4][0])`)).To(HaveExactElements(
				s.kubectl("get", "service/down", "--output=jsonpath={.spec.clusterIP}"),
				s.kubectl("get", "pod/down", "--output=jsonpath={.status.podIPs[-1:].ip}")))
			expectReached(both...)
		})

		It("under a host policy for each name and port", func() {
			s.applyNamedPolicy("two", "target: {host: two.bank.test, port: 80}, "+opensAtFirstFailure)
			s.applyNamedPolicy("dual", "target: {host: dual.bank.test, port: 8080}, "+opensAtFirstFailure)
			injected.callUnder("two", two)
			injected.callUnder("dual", dual)
			expectReached(injected)
			for _, name := range []string{"two", "dual"} {
				Eventually(s.statusOf).WithArguments(name).Should(beInState(v1alpha1.StateClosed))
			}
		})

		It("under a wildcard host policy", func() {
			s.applyNamedPolicy("bank", `target: {host: "*.bank.test"}, `+opensAtFirstFailure)
			injected.callUnder("bank", two)
			expectReached(injected)
			Eventually(s.statusOf).WithArguments("bank").Should(beInState(v1alpha1.StateClosed))
		})
	})

	It("a host policy's fallback answers for a host that has never been up", func() {
		const url = "http://gone.bank.test:8080"
		s.applyNamedPolicy("gone", "target: {host: gone.bank.test}, fallback: {response: {contentType: text/plain, body: later}}")
		Eventually(injected.send).WithArguments(get(url)).Should(HaveField("Body", "later"))
		Expect(injected.run("python", "curl", "-sS", url)).To(Equal("later"))
		Expect(both[0].send(get(url))).To(HaveField("Error", ContainSubstring("connection refused")))
	})

	It("libpq passes over a dead host with a policy on each, and those need no capture-ports", func() {
		query := func(p pod) string {
			return p.run("psql", "psql", "host=down,payments user=postgres connect_timeout=20", "-Atc", "select 42")
		}
		Expect(query(both[0])).To(Equal("42"))
		Expect(injected.connectTo("payments:5432")).To(HaveExactElements("direct"))

		s.applyNamedPolicy("dead", "target: {service: down, port: postgres}, breaker: {consecutiveFailures: 3, openFor: 10m}")
		s.applyNamedPolicy("alive", "target: {service: payments, port: postgres}, "+opensAtFirstFailure)
		byPod := net.JoinHostPort(alive.current().Status.PodIP, "5432")
		Eventually(injected.connectTo).WithArguments("payments:5432", byPod).Should(HaveExactElements("captured", "captured"))
		Eventually(func() (v1alpha1.PolicyStatus, error) {
			Expect(query(injected)).To(Equal("42"))
			return s.statusOf("dead")
		}).Should(beInState(v1alpha1.StateOpen))
		Expect(query(injected)).To(Equal("42"))
		Eventually(s.statusOf).WithArguments("alive").Should(beInState(v1alpha1.StateClosed))
	})

	It("a circuit of connections opens from refused connects, refuses the connect while it is open, and closes again", func() {
		s.applyNamedPolicy("tcp", "target: {service: down, port: tcp, protocol: TCP}, breaker: {consecutiveFailures: 3, openFor: 10s}")
		Eventually(func() (v1alpha1.PolicyStatus, error) {
			Expect(injected.dial("tcp://down:7000")).To(HaveField("Error", ContainSubstring("connect: connection refused")))
			return s.statusOf("tcp")
		}).Should(beInState(v1alpha1.StateOpen))

		down.switchTo(payments.Heal)
		Expect(injected.dial("tcp://down:7000")).To(HaveField("Error", ContainSubstring("connect: connection refused")))
		Expect(both[0].dial("tcp://down:7000")).To(getThrough())

		Eventually(func() (v1alpha1.PolicyStatus, error) {
			injected.dial("tcp://down:7000")
			return s.statusOf("tcp")
		}).Should(beInState(v1alpha1.StateClosed))
		Expect(injected.dial("tcp://down:7000")).To(getThrough())
	})
})
