package feed_test

import (
	"net/netip"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fusebox-operator/fusebox/internal/cluster/resolve"
	"github.com/fusebox-operator/fusebox/internal/controlplane/stats"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

var _ = Describe("What a sidecar sends", func() {
	var (
		pod              *corev1.Pod
		w                *rawStream
		address          netip.AddrPort
		payments, ledger *policy
	)
	BeforeEach(func() {
		service := newService(newNamespace(), "payments")
		address, payments, ledger = addressOf(service), policyFor(service), policyFor(newService(service.Namespace, "ledger"))
		for _, p := range []*policy{payments, ledger} {
			p.rules.RateLimits = []spec.RateLimit{{Name: "all", Count: 100, Per: spec.Duration(time.Second), Burst: 100, Shared: true}}
			p.publishTo(leader)
		}
		Eventually(leader.cluster.Bind).WithArguments(resolve.Caller{}, address).Should(HaveField("Policy", Not(BeNil())))
		pod = newPod(newNamespace(), "checkout", func(pod *corev1.Pod) {
			pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "StatefulSet", Name: "checkout", UID: "u", Controller: new(true)}}
		})
		w = dialAs(leader, pod)
	})

	It("earns a lease only once the sidecar is bound, without being sent again", func() {
		var use spec.GlobalUsage
		for _, p := range []*policy{ledger, payments} {
			id := spec.LimitID{Policy: p.rules.Name, Target: p.rules.Name, Route: spec.DefaultRoute, Name: "all"}
			use.Demands = append(use.Demands, spec.Demand{LimitID: id, Wanted: 1, Held: spec.FirstShare})
		}
		w.send(line(spec.SidecarMessage{Global: &use}))
		w.send(line(spec.SidecarMessage{Subscribe: []netip.AddrPort{address}}))
		Expect(w.next().Rules).NotTo(BeNil())
		Expect(w.next().Global.Leases).To(ConsistOf(HaveField("LimitID", use.Demands[1].LimitID)))
	})

	It("is counted under its workload, for the policies that it is bound to", func() {
		var reported []spec.Stats
		for _, p := range []*policy{ledger, payments} {
			reported = append(reported, spec.Stats{StatsID: spec.StatsID{Policy: p.rules.Name, Target: p.rules.Name, Route: spec.DefaultRoute}, InFlight: 1})
		}
		w.send(line(spec.SidecarMessage{Subscribe: []netip.AddrPort{address}, Stats: reported}))
		Eventually(func() []stats.WorkloadNode {
			return slices.Collect(leader.stats.Workloads(pod.Namespace, "checkout"))
		}).Should(
			ConsistOf(HaveField("Entrances", ConsistOf(HaveField("Routes", ConsistOf(HaveField("Policy", payments.rules.Name)))))))
	})
})
