//go:build e2e

package e2e

import (
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/test/internal/payments"
)

// The figures depend on the machine, so they are printed and never asserted.
var _ = It("measures the idle sidecar, and how soon a policy acts and a trip shows", Serial, func() {
	const often = 10 * time.Millisecond
	s, target, caller := smallShop(withShell)
	target.switchTo(payments.Down)

	// Under a policy, the sidecar answers for a target that is down.
	began := time.Now()
	s.applyPolicy("target: {service: payments}, breaker: {consecutiveFailures: 5, openFor: 10m}")
	Eventually(caller.dial).WithArguments(paymentsURL).WithPolling(often).Should(HaveField("Policy", s.policyName()))
	AddReportEntry("From starting kubectl apply to the policy in force", time.Since(began).Round(time.Millisecond).String())

	// Status is written once a second at most, so a trip right after a write is the slowest to show.
	Eventually(s.status).WithPolling(often).Should(beInState(v1alpha1.StateClosed))
	began = time.Now()
	Eventually(caller.call).WithArguments(paymentsURL).WithPolling(0).Should(beRefusedBy(s))
	Eventually(s.status).WithPolling(often).Should(beInState(v1alpha1.StateOpen))
	AddReportEntry("From a trip to Open in kubectl", time.Since(began).Round(time.Millisecond).String())

	memory := caller.shell("grep -E '^(VmRSS|RssAnon|RssFile)' /proc/$sidecar/status")
	AddReportEntry("The idle sidecar's resident memory", strings.Join(strings.Fields(memory), " "))
})
