//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"regexp"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/types"

	"github.com/fusebox-operator/fusebox/internal/controlplane/stats"
	"github.com/fusebox-operator/fusebox/test/internal/checkout"
)

var _ = It("A limit on an entrance binds only the calls made for that path, and the call tree shows them", Label("limits"), func() {
	s := newShop()
	goods := paymentsService("payments")
	goods.Name = "goods"
	s.create(goods)
	s.create(paymentsService("storefront"))
	visitor := s.start(
		checkoutPod("visitor", unannotated), paymentsPod("goods"),
		samplePod("storefront", "storefront", checkout.StorefrontPort, []podOption{capturing("8080")}),
	)[0]
	Eventually(visitor.send).WithArguments(get("http://storefront/goods?id=7")).Should(beItem(7, ""))
	e := s.enforceExample("entrance")

	traces := 0
	visit := func(path string) []checkout.Outcome {
		requests := times(8, get("http://storefront"+path+"?id=7"))
		for i := range requests {
			traces++
			requests[i].Header = http.Header{"Traceparent": {fmt.Sprintf("00-%032x-%016x-01", traces, traces)}}
		}
		return visitor.load(0, requests)
	}
	expectBucket(visit("/search"), 3, time.Minute, e.limited())
	Expect(visit("/goods")).To(HaveEach(beItem(7, "")))

	entrance := func(path, rate string) types.GomegaMatcher {
		return And(HaveField("Entrance", path), HaveField("Routes", ConsistOf(And(
			HaveField("Target", s.key("goods").String()), HaveField("PerSecond."+rate, BeNumerically(">", 0))))))
	}
	address := forwardToLeader("8082")
	Eventually(func() ([]stats.WorkloadNode, error) {
		// The tree shows only the last few seconds.
		visit("/search")
		visit("/goods")
		response, err := http.Get(fmt.Sprintf("http://%s/api/tree?namespace=%s", address, s))
		if err != nil {
			return nil, err
		}
		defer response.Body.Close()
		var tree stats.Tree
		err = json.NewDecoder(response.Body).Decode(&tree)
		return tree.Workloads, err
	}).Should(ConsistOf(And(
		HaveField("Name", "storefront"),
		HaveField("Entrances", ContainElements(entrance("/search", "Refused"), entrance("/goods", "Passed"))),
	)))
})

// forwardToLeader runs kubectl port-forward until the spec ends, and returns its local address.
func forwardToLeader(port string) string {
	GinkgoHelper()
	leader := system.kubectl("get", "pods", "--field-selector=status.podIP="+leaderIP(), "--output=jsonpath={.items[0].metadata.name}")
	output := gbytes.NewBuffer()
	forward := exec.Command("kubectl", "--namespace", string(system), "port-forward", leader, ":"+port)
	forward.Stdout, forward.Stderr = output, GinkgoWriter
	Expect(forward.Start()).To(Succeed())
	DeferCleanup(func() {
		Expect(forward.Process.Kill()).To(Succeed())
		_ = forward.Wait() // It reports the kill.
	})
	local := regexp.MustCompile(`(127\.0\.0\.1:\d+) ->`)
	Eventually(output).Should(gbytes.Say(local.String()))
	return string(local.FindSubmatch(output.Contents())[1])
}
