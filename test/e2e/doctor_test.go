//go:build e2e

package e2e

import (
	"os/exec"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/test/internal/payments"
)

// tryFusebox runs the plugin in the shop's namespace, unless that is empty, and returns all that it printed.
func (s shop) tryFusebox(args ...string) (string, error) {
	if s != "" {
		args = append(args, "--namespace", string(s))
	}
	output, err := exec.Command(filepath.Join(root, "bin", "kubectl-fusebox"), args...).CombinedOutput()
	GinkgoWriter.Printf("$ kubectl fusebox %s\n%s", strings.Join(args, " "), output)
	return string(output), err
}

// faults is what doctor prints if it fails, and otherwise nothing.
func (s shop) faults() string {
	if output, err := s.tryFusebox("doctor"); err != nil {
		return output
	}
	return ""
}

var _ = Describe("The plugin", Label("plugin"), func() {
	It("finds a healthy install well, and returns from an override only once calls obey it", func() {
		s, target, caller := smallShop()
		s.enforce(1, "target: {service: payments}, routes: [{name: charge, matches: [{pathPrefix: /charge}]}], "+opensAtFirstFailure)
		Eventually(s.tryFusebox).WithArguments("doctor").Should(And(
			ContainSubstring("1 of 1 running sidecar connected"), HaveSuffix("0 faults, 0 warnings, 0 steps skipped.\n")))
		Expect(s.tryFusebox("version")).To(MatchRegexp(`^Plugin: +\S+\nOperator: +\S+\nSidecars: +\S+ \(1\)\n$`))
		override := func(args ...string) {
			GinkgoHelper()
			Expect(s.tryFusebox(append(args, "payments", "--timeout", waitTimeout.String())...)).
				To(ContainSubstring("confirmed by 1 of 1 sidecars"))
		}

		override("open", "--route=charge", "--for=10m", "--reason=failover")
		Expect(caller.call(paymentsURL + "/charge")).To(And(beRefusedBy(s), HaveField("Rule", "Override")))
		Expect(caller.call(paymentsURL)).To(getThrough())
		override("resume", "--route=charge")
		Expect(caller.call(paymentsURL + "/charge")).To(getThrough())

		target.switchTo(payments.Fail)
		caller.trip(paymentsURL)
		for _, lenient := range []string{"close", "bypass"} {
			override(lenient)
			Expect(caller.call(paymentsURL)).To(failAtPayments())
			override("resume")
			Expect(caller.call(paymentsURL)).To(beRefusedBy(s))
		}
	})

	It("finds a sidecar that cannot be pulled, one that a bad value kept out, and capture that failed", func() {
		s := newShop()
		s.create(checkoutPod("mistyped", annotated(v1alpha1.AnnotationSkipPorts, "eighty")))

		unpulled, err := s.admit(checkoutPod("unpulled"))
		Expect(err).NotTo(HaveOccurred())
		unpulled.UID = ""
		unpulled.Spec.InitContainers[0].Image, unpulled.Spec.InitContainers[0].ImagePullPolicy = "fusebox.local/absent:dev", "Never"
		s.create(unpulled)

		noNetAdmin, err := s.admit(checkoutPod("powerless"))
		Expect(err).NotTo(HaveOccurred())
		noNetAdmin.UID, noNetAdmin.Spec.InitContainers[1].SecurityContext.Capabilities.Add = "", nil
		s.start(noNetAdmin)

		Eventually(s.faults).Should(And(
			MatchRegexp(`fault: pod \S+/mistyped: No Fusebox sidecar: .*skip-ports`),
			MatchRegexp(`fault: pod \S+/unpulled: the image .* cannot be pulled\n +cure: `),
			MatchRegexp(`FAULT +capture .*\n +fault: pod \S+/powerless: .*NET_ADMIN.*\n +cure: `),
			ContainSubstring("found 3 faults"),
		))
	})
})
