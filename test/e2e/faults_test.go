//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/test/internal/checkout"
	"github.com/fusebox-operator/fusebox/test/internal/payments"
)

// olderProxyImage is a sidecar that has never heard of retry.
const olderProxyImage = "fusebox.local/older-proxy:dev"

var _ = It("Deleting a policy, a Service or a namespace hangs nothing, and calls go on", Label("faults"), func() {
	s, target, caller := smallShop()
	ledger := startLedger(caller, allowing(s))
	load := caller.startLoad(30, ledger.requests()...)
	byIP := target.urlByIP()

	By("deleting a namespace whose policy holds the calls to its Service open")
	doomed := s + "-doomed"
	Expect(objects.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: string(doomed)}})).To(Succeed())
	doomed.create(paymentsService("payments"))
	doomed.applyPolicy("target: {service: payments}, override: {state: Open}")
	Eventually(func() (*corev1.Pod, error) { return doomed.admit(checkoutPod("probe")) }).Should(haveSidecar())
	doomed.start(checkoutPod("checkout"))[0].trip(paymentsURL)
	Eventually(caller.dial).WithArguments("http://payments." + string(doomed)).Should(beRefusedBy(doomed))
	s.kubectl("delete", "namespace", string(doomed))

	By("deleting a Service whose pod is held open")
	s.applyPolicy("target: {service: payments}, override: {state: Open}")
	caller.trip(byIP)
	s.kubectl("delete", "service/payments")
	Eventually(caller.call).WithArguments(byIP).Should(getThrough())
	Eventually(s.status).Should(beInState(v1alpha1.StateIdle))

	By("deleting the policies that the load runs under")
	ledger.shop.kubectl("delete", "circuitbreakers", "--all")
	Eventually(caller.sidecarMetrics).ShouldNot(ContainSubstring(ledger.shop.policyName()))
	Eventually(ledger.sidecarMetrics).ShouldNot(ContainSubstring("guard"))
	load.expectNoFailure()
})

var _ = It("An older sidecar enforces what it knows, and status names the rest", Label("faults"), func() {
	s, target, _ := openShop()
	older, err := s.admit(checkoutPod("checkout", withShell))
	Expect(err).NotTo(HaveOccurred())
	older.UID, older.Spec.InitContainers[0].Image = "", olderProxyImage
	caller := s.start(older)[0]
	caller.reach(paymentsURL)
	s.enforce(1, "target: {service: payments}")
	load := caller.keepBusy()

	s.applyPolicy("target: {service: payments}, retry: {maxAttempts: 2}, " + opensAtFirstFailure)
	partly := And(HaveField("Proxies.UpToDate", BeZero()),
		haveCondition(v1alpha1.ConditionEnforced, metav1.ConditionTrue, v1alpha1.ReasonPartlyEnforced,
			HaveField("Message", And(ContainSubstring("too old for retry"), ContainSubstring("Restart those pods")))))
	Eventually(s.status).Should(And(partly, HaveField("Cause", "1 of 1 sidecar too old for retry")))
	target.switchTo(payments.Fail)
	caller.trip(paymentsURL)
	Eventually(s.status).Should(And(partly, beInState(v1alpha1.StateOpen)))
	load.expectNoFailure()

	By("restarting it, which closes its circuit")
	caller.shell("kill -KILL $sidecar")
	Eventually(s.status).Should(And(partly, beInState(v1alpha1.StateClosed)))
})

var _ = It("A torn state file does not stop a sidecar", Label("faults"), func() {
	sealedOnly()
	s, _, caller := smallShop()
	s.enforce(1, "target: {service: payments}, override: {state: Open}")
	saved := caller.savedRules()
	load := caller.startLoad(30, checkout.Request{URL: startLedger(caller, "").urlByIP(), Fresh: true})
	Eventually(onNode).WithArguments("cat " + saved + " || true").Should(ContainSubstring(s.policyName()))
	onNode("pid=" + caller.pid(v1alpha1.ProxyContainer) + "; kill -STOP $pid; truncate --size=-100 " + saved + "; kill -KILL $pid")

	Eventually(caller.get).Should(sidecarRunning(1))
	Eventually(caller.log).WithArguments(v1alpha1.ProxyContainer).Should(ContainSubstring("is damaged"))
	Eventually(caller.dial).WithArguments(paymentsURL).Should(beRefusedBy(s))
	load.expectNoFailureFromNow()
})

var _ = DescribeTable("New connections work again soon after each crash of", Label("long"), func(pick func(caller, server pod) pod) {
	sealedOnly()
	_, _, caller := smallShop()
	ledger := startLedger(caller, "")
	// A breaker would outlast the failures that are being timed, and a pod that is not ready leaves its Service.
	ledger.shop.enforce(1, "target: {service: payments}, disable: [breaker], timeout: 20s")
	fresh := caller.startLoad(20, checkout.Request{URL: ledger.urlByIP(), Fresh: true})
	kept := caller.startLoad(10, checkout.Request{URL: ledger.urlByIP()})
	victim := pick(caller, ledger.pod)

	// The kubelet waits 0, 10 and 20 s before these restarts.
	var longest time.Duration
	for crash := range 3 {
		began := time.Now()
		victim.killSidecar(crash)
		if crash > 0 {
			Eventually(victim.get).ShouldNot(beReady())
		}
		Eventually(victim.get).Should(sidecarRunning(crash + 1))
		Eventually(victim.sidecarMetrics).Should(ContainSubstring("fusebox_feed_connected 1"))
		Eventually(victim.get).Should(beReady())
		fresh.awaitNewCalls()
		for _, burst := range failureBursts(fresh.since(began)) {
			took := slices.MaxFunc(burst, byEnd).Ended().Sub(burst[0].Began)
			longest = max(longest, took)
			AddReportEntry(fmt.Sprintf("Crash %d, after %.1f s, for %.1f s", crash, burst[0].Began.Sub(began).Seconds(), took.Seconds()),
				summary(burst))
		}
	}
	fresh.end("Failed calls on new connections")
	kept.end("Failed calls on kept connections")
	reportDuration("The longest that new connections failed or stalled", longest, 1500*time.Millisecond)
},
	Entry("a caller's sidecar", func(caller, _ pod) pod { return caller }),
	Entry("a server's sidecar", func(_, server pod) pod { return server }),
)

// failureBursts returns each run of calls that failed or stalled. A connection whose first SYN is lost
// succeeds a second later, and is no less part of an outage.
func failureBursts(outcomes []checkout.Outcome) (bursts [][]checkout.Outcome) {
	var last time.Time
	for _, o := range outcomes {
		if o.OK && o.Took < time.Second {
			continue
		}
		if o.Began.Sub(last) > time.Second {
			bursts = append(bursts, nil)
		}
		bursts[len(bursts)-1], last = append(bursts[len(bursts)-1], o), o.Began
	}
	return bursts
}
