//go:build e2e

package e2e

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
)

// example is a policy that was applied from its file under examples/, and is named after that file.
type example struct {
	shop shop
	name string
	// sidecars is how many are to apply it.
	sidecars int32
}

// shopWithExample opens a shop in which payments stands behind a Service of that name, and an example is in force for one caller.
func shopWithExample(name, service string) (e example, target, caller pod) {
	GinkgoHelper()
	s := newShop()
	front := paymentsService("payments")
	front.Name = service
	s.create(front)
	started := s.start(paymentsPod("payments"), checkoutPod("checkout"))
	started[1].reach("http://" + service)
	started[0].clearSeen()
	return s.enforceExample(name), started[0], started[1]
}

// enforceExample applies an example, and waits until one sidecar has it.
func (s shop) enforceExample(name string) example {
	GinkgoHelper()
	return s.enforceExampleIn(1, name)
}

func (s shop) enforceExampleIn(sidecars int, name string) example {
	GinkgoHelper()
	s.kubectl("apply", "-f", fmt.Sprintf("examples/%s.yaml", name))
	e := example{s, name, int32(sidecars)}
	e.awaitGeneration(1)
	return e
}

// enforceExampleForSpec enforces an example until the spec ends, in a shop that outlasts the spec.
func (s shop) enforceExampleForSpec(name string) example {
	GinkgoHelper()
	DeferCleanup(func() {
		dumpOnFailure(s)
		s.kubectl("delete", "cb/"+name)
	})
	return s.enforceExample(name)
}

func (e example) awaitGeneration(generation int64) {
	GinkgoHelper()
	Eventually(e.status).Should(And(
		HaveField("ObservedGeneration", generation),
		HaveField("Proxies", HaveValue(HaveField("UpToDate", e.sidecars))),
	))
}

// set changes the text at a JSON pointer into the spec.
func (e example) set(pointer, value string) {
	GinkgoHelper()
	e.shop.kubectl("patch", "cb/"+e.name, "--type=json", "--patch",
		fmt.Sprintf(`[{"op": "add", "path": "/spec%s", "value": %q}]`, pointer, value))
}

func (e example) status() (v1alpha1.PolicyStatus, error) { return e.shop.statusOf(e.name) }

// answered matches an answer that the example's policy gave for a reason.
func (e example) answered(status, reason string) types.GomegaMatcher {
	return And(HaveField("Status", status), HaveField("Reason", reason), HaveField("Policy", e.shop.key(e.name).String()))
}

func (e example) limited() types.GomegaMatcher { return e.answered("429", "rate-limited") }

func (e example) fellBack(to, reason string) types.GomegaMatcher {
	return And(e.answered("200", reason), HaveField("Fallback", to))
}
