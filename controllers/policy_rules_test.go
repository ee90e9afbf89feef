package controllers_test

import (
	"fmt"
	"net/netip"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/internal/cluster"
	"github.com/fusebox-operator/fusebox/internal/cluster/resolve"
	"github.com/fusebox-operator/fusebox/internal/controlplane/reports"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

var _ = Describe("A policy that turns invalid", func() {
	const badRegex = `{"spec": {"routes": [{"name": "r", "matches": [{"pathRegex": "/("}]}]}}`
	DescribeTable("keeps its last good rules under a new leader", func(whileNoneLeads bool) {
		_, address := newService("payments", 80)
		policy := newPolicy("payments", onPayments+"\ntimeout: 2s")
		Eventually(statusOf(policy)).Should(have("Ready", "True", "Published"))
		good := leader.bound(address)()
		if whileNoneLeads {
			leader.stop()
		}
		patch(policy, badRegex)
		invalid := have("Ready", "False", "Invalid", "routes[0].matches[0].pathRegex", "Generation 1 stays in force")
		if !whileNoneLeads {
			Eventually(statusOf(policy)).Should(invalid)
			leader.stop()
		}
		Expect(startLeader().bound(address)()).To(Equal(good))
		Eventually(statusOf(policy)).Should(invalid)
	},
		Entry("when the old one saw the edit", false),
		Entry("when none did", true),
	)
})

var _ = Describe("An override", func() {
	It("ends by itself, in status and for other namespaces' callers", func() {
		_, address := newService("payments", 80)
		owner := newPolicy("payments", onPayments+"\noverride: {state: Open, reason: database failover}")
		leader.call(newInjectedPod(namespace, "checkout"), address, spec.Closed)
		home := namespace
		namespace = newNamespace()
		newPolicy("own", "target: {service: payments, namespace: "+home+"}")
		binding := func() spec.Binding { return leader.rules.Bind(resolve.Caller{Namespace: namespace}, address).Binding }
		Eventually(binding).Should(HaveField("Owner", home+"/payments"))
		Eventually(statusOf(owner)).Should(And(beIn("ForcedOpen"), HaveField("Cause", "database failover"),
			have("Open", "True", "Override"), have("Tripped", "False", "ForcedOpen")))

		until := time.Now().Add(3 * time.Second).Truncate(time.Second)
		patch(owner, fmt.Sprintf(`{"spec": {"override": {"until": %q}}}`, until.Format(time.RFC3339)))
		Eventually(statusOf(owner)).Should(And(beIn("Closed"), HaveField("Overrides", BeEmpty())))
		Expect(time.Now()).To(BeTemporally(">=", until))
		Expect(binding()).To(HaveField("Owner", ""))
		Eventually(eventsOf(owner)).Should(ConsistOf("Normal OverrideStarted: Now ForcedOpen: database failover", HavePrefix("Normal OverrideEnded")))
	})
})

var _ = Describe("Status", func() {
	It("names an ejected pod of its own namespace only, and stays Closed", func() {
		_, address := newService("payments", 80)
		policy := newPolicy("payments", onPayments+"\nejection: {}")
		caller := leader.call(newInjectedPod(namespace, "checkout"), address, spec.Closed)
		var ejected []spec.Circuit
		for i, home := range []string{namespace, newNamespace()} {
			pod, endpoint := newPod(home, "bad", nil), netip.MustParseAddrPort(fmt.Sprintf("10.1.0.%d:80", i+1))
			pod.Status.PodIPs = []corev1.PodIP{{IP: endpoint.Addr().String()}}
			Expect(env.Client.Status().Update(ctx, pod)).To(Succeed())
			Eventually(leader.rules.PodAt).WithArguments(endpoint.Addr()).Should(HaveField("Namespace", home))
			caller.bound.Binding.Endpoints = append(caller.bound.Binding.Endpoints, endpoint)
			ejected = append(ejected, spec.Circuit{
				CircuitID: spec.CircuitID{Service: caller.bound.Binding.Service, Endpoint: endpoint}, State: spec.Open, Since: time.Now(), Trip: trip,
			})
		}
		scope := reports.Scope{}
		scope.AddAddress(caller.bound.Policy, caller.bound.Binding)
		caller.Bind(scope)
		caller.say(spec.Closed, func(report *spec.PolicyReport) { report.Ejected = ejected })
		Eventually(statusOf(policy)).Should(And(beIn("Closed"), have("Tripped", "False", "Closed"), HaveField("Circuits", HaveExactElements(
			And(beIn("Ejected"), HaveField("EjectedPod", "bad")), And(beIn("Ejected"), HaveField("EjectedPod", ""))))))
		Eventually(eventsOf(policy)).Should(ConsistOf(HavePrefix("Warning EndpointEjected: Ejected pod bad (and 1 more)")))
	})

	It("names a fallback Service until it exists", func() {
		newService("payments", 80)
		policy := newPolicy("payments", onPayments+"\nfallback: {service: {name: backup}}")
		Eventually(statusOf(policy)).Should(have("Ready", "True", "Published", "/backup is not found"))
		newService("backup", 80)
		Eventually(statusOf(policy)).ShouldNot(have("Ready", "True", "Published", "backup"))
	})

	It("says that ejection cannot act until the Service has a selector", func() {
		service := &corev1.Service{Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}}}
		service.Namespace, service.Name = namespace, "payments"
		Expect(env.Client.Create(ctx, service)).To(Succeed())
		policy := newPolicy("payments", onPayments+"\nejection: {}")
		Eventually(statusOf(policy)).Should(have("Ready", "True", "Published", "ejection cannot act", "/payments has no selector", "give it a selector"))
		leader.call(newInjectedPod(namespace, "checkout"), netip.AddrPortFrom(netip.MustParseAddr(service.Spec.ClusterIP), 80), spec.Closed)
		Eventually(statusOf(policy)).Should(And(beIn("Closed"), HaveField("Cause", HavePrefix("ejection cannot act"))))

		service.Spec.Selector = map[string]string{"app": "payments"}
		Expect(env.Client.Update(ctx, service)).To(Succeed())
		Eventually(statusOf(policy)).Should(And(beIn("Closed"), HaveField("Cause", ""), Not(have("Ready", "True", "Published", "ejection"))))
	})

	It("says that ejection cannot act on a headless Service, and names none of another namespace", func() {
		service := &corev1.Service{Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone, Selector: map[string]string{"app": "ledger"}}}
		service.Namespace, service.Name = namespace, "ledger"
		Expect(env.Client.Create(ctx, service)).To(Succeed())
		own := newPolicy("own", "target: {serviceSelector: {}}\nejection: {}")
		Eventually(statusOf(own)).Should(have("Ready", "True", "Published", "ejection cannot act", "/ledger is headless"))
		namespace = newNamespace()
		foreign := newPolicy("foreign", "target: {serviceSelector: {}, namespace: "+service.Namespace+"}\nejection: {}")
		Eventually(statusOf(foreign)).Should(And(
			have("Ready", "True", "Published", "ejection cannot act"), Not(have("Ready", "True", "Published", "ledger"))))
	})

	It("names a pod whose capture failed", func() {
		newService("payments", 80)
		policy, pod := newPolicy("payments", onPayments), newInjectedPod(namespace, "checkout")
		leader.connect(pod)
		pod.Status.InitContainerStatuses = []corev1.ContainerStatus{{
			Name: v1alpha1.CaptureContainer, State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Message: "no nftables"}},
		}}
		Expect(env.Client.Status().Update(ctx, pod)).To(Succeed())
		Eventually(statusOf(policy)).Should(have("Enforced", "False", "NotCaptured", "checkout: no nftables"))
	})

	It("names a pod with no nftables while others enforce, until it goes, and none of another namespace or that was only late", func() {
		_, address := newService("payments", 80)
		policy := newPolicy("payments", onPayments)
		leader.call(newInjectedPod(namespace, "checkout"), address, spec.Closed)
		Eventually(statusOf(policy)).Should(beIn("Closed"))
		giveUp := func(pod *corev1.Pod, message string) *corev1.Pod {
			pod.Status.InitContainerStatuses = []corev1.ContainerStatus{{
				Name: v1alpha1.CaptureContainer, State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Message: message}},
			}}
			Expect(env.Client.Status().Update(ctx, pod)).To(Succeed())
			return pod
		}
		giveUp(newInjectedPod(newNamespace(), "foreign"), spec.NoTable)
		giveUp(newInjectedPod(namespace, "late"), "The sidecar sent no heartbeat")
		bare := giveUp(newInjectedPod(namespace, "bare"), spec.NoTable)
		Eventually(statusOf(policy)).Should(And(
			HaveField("Cause", "capture failed in 1 pod"), have("Enforced", "True", "Enforcing", "bare: "+spec.NoTable)))
		Expect(env.Client.Delete(ctx, bare)).To(Succeed())
		Eventually(statusOf(policy)).Should(And(beIn("Closed"), HaveField("Cause", "")))
	})

	It("says that a host policy is past a pod's limit, until another makes room", func() {
		leader.connect(newInjectedPod(namespace, "checkout"))
		// An exact name comes before a wildcard, so these take every place.
		for i := range cluster.MaxHostPolicies - 1 {
			name := fmt.Sprint("filler-", i)
			leader.rules.Publish(resolve.Policy{Namespace: namespace, Name: name, Target: resolve.Target{Host: name}}, spec.Policy{})
		}
		last := newPolicy("last", `target: {host: "*.example.com"}`)
		Eventually(statusOf(last)).Should(have("Enforced", "False", "NoCallers"))
		exact := newPolicy("exact", "target: {host: a.io}")
		Eventually(statusOf(last)).Should(have("Enforced", "False", "TooManyHostPolicies", "1 pod", "at most 256"))
		Expect(env.Client.Delete(ctx, exact)).To(Succeed())
		Eventually(statusOf(last)).Should(have("Enforced", "False", "NoCallers"))
	})
})
