//go:build e2e

package e2e

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
)

var _ = It("The cluster-wide bypass turns off every rule but access, and shows in every policy's status", Serial, Label("limits"), func() {
	const manifest, reason = "examples/cluster/bypass.yaml", "ruling Fusebox out of an incident"
	s, _, clients := shopWithInboundCapture("reports")
	caller := s.start(checkoutPod("checkout", runningAs("reports")))[0]
	caller.reach(paymentsURL)
	// This connection lasts throughout. One that was opened under the bypass would stay direct after it.
	Expect(caller.send(pay)).To(getThrough())
	s.enforce(1, "target: {service: payments}, rateLimits: [{name: nothing, requests: 0}]")
	access := s.enforceExample("access")
	elsewhere := newShop()
	elsewhere.create(paymentsService("payments"))
	elsewhere.applyPolicy("target: {service: payments}")
	Expect(caller.send(pay)).To(HaveField("Reason", "rate-limited"))

	DeferCleanup(func() { system.kubectl("delete", "--ignore-not-found", "-f", manifest) })
	began := time.Now()
	system.kubectl("apply", "-f", manifest)
	// Past its own limit, the call meets the server's allow list.
	Eventually(caller.send).WithArguments(pay).WithPolling(10 * time.Millisecond).Should(access.answered("403", "denied"))
	AddReportEntry("From starting kubectl apply to the cluster-wide bypass in force", time.Since(began).Round(time.Millisecond).String())
	for _, status := range []func() (v1alpha1.PolicyStatus, error){s.status, access.status, elsewhere.status} {
		Eventually(status).Should(And(beInState(v1alpha1.StateBypassed), HaveField("ClusterBypass", ContainSubstring(reason))))
	}
	Eventually(s.status).Should(haveCondition(v1alpha1.ConditionEnforced, metav1.ConditionFalse, v1alpha1.ReasonClusterBypass))
	Eventually(access.status).Should(haveCondition(v1alpha1.ConditionEnforced, metav1.ConditionTrue, v1alpha1.ReasonClusterBypass))
	Expect(s.kubectl("get", "cb")).To(MatchRegexp(`payments +payments +Bypassed .*cluster-wide bypass: ` + reason))
	Expect(clients[0].send(pay)).To(access.answered("403", "denied"))

	system.kubectl("delete", "-f", manifest)
	Eventually(caller.send).WithArguments(pay).Should(HaveField("Reason", "rate-limited"))
	Eventually(s.status).Should(And(beInState(v1alpha1.StateClosed), HaveField("ClusterBypass", BeEmpty())))

	By("switching it with the plugin, which returns only once the sidecars obey")
	Expect(shop("").tryFusebox("bypass", "--all", "--for=5m", "--timeout=2m")).To(ContainSubstring("confirmed by"))
	Expect(caller.send(pay)).To(access.answered("403", "denied"))
	Expect(shop("").tryFusebox("resume", "--all", "--timeout=2m")).To(ContainSubstring("confirmed by"))
	Expect(caller.send(pay)).To(HaveField("Reason", "rate-limited"))
	Expect(caller.dial(paymentsURL)).To(HaveField("Reason", "rate-limited"))
})
