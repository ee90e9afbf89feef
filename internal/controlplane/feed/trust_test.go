package feed_test

import (
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"github.com/fusebox-operator/fusebox/internal/controlplane/feed"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

var _ = Describe("Trust", func() {
	var pod *corev1.Pod
	BeforeEach(func() { pod = newPod(newNamespace(), "checkout") })

	DescribeTable("refuses a token, says why, and takes a good one written in its place",
		func(token func() string) {
			caller := startSidecar(leader, token())
			Eventually(caller.log).Should(gbytes.Say("the token is not valid.*audience fusebox.dev"))
			Expect(caller.Streams()).To(BeZero())
			Expect(os.WriteFile(caller.config.TokenFile, []byte(tokenFor(pod)+"\n"), 0o600)).To(Succeed())
			Eventually(caller.Connected).Should(BeTrue())
		},
		Entry("for the API server", func() string {
			return tokenFor(pod, func(s *authenticationv1.TokenRequestSpec) { s.Audiences = nil })
		}),
		Entry("bound to no pod", func() string {
			return tokenFor(pod, func(s *authenticationv1.TokenRequestSpec) { s.BoundObjectRef = nil })
		}),
		Entry("that is empty", func() string { return "" }),
		Entry("that is not one", func() string { return "letmein" }),
	)

	It("refuses a deleted pod's token, even while the API server remembers it as good", func() {
		caller := connect(leader, pod)
		caller.stop()
		Expect(env.Client.Delete(ctx, pod)).To(Succeed())
		Eventually(func() bool { _, known := leader.cluster.Caller(pod.UID); return known }).Should(BeFalse())

		again := runSidecar(caller.config)
		Eventually(again.log).Should(gbytes.Say("pod has ended|token is not valid"))
		Expect(again.Streams()).To(BeZero())
	})

	It("refuses a deleted pod's token though a new pod has its name", func() {
		hello := line(spec.Hello{Version: spec.Version, Token: tokenFor(pod)})
		Expect(env.Client.Delete(ctx, pod)).To(Succeed())
		heir := connect(leader, newPod(pod.Namespace, "checkout", func(p *corev1.Pod) { p.Name = pod.Name }))
		w := dial(leader)
		w.send(hello)
		Expect(w.refusal()).To(ContainSubstring("the token is not valid"))
		Expect(heir.Streams()).To(Equal(1))
	})

	It("takes a token that is no use at the API server", func() {
		config := rest.AnonymousClientConfig(env.Config)
		config.BearerToken = tokenFor(pod)
		Expect(discovery.NewDiscoveryClientForConfigOrDie(config).ServerVersion()).Error().To(Satisfy(apierrors.IsUnauthorized))
	})

	It("is not trusted by a sidecar of another installation", func() {
		caller := connect(leader, pod)
		caller.stop()
		caller.config.Address = startReplica(newNamespace()).address
		Eventually(runSidecar(caller.config).log).Should(gbytes.Say("unknown authority"))
	})

	It("holds one stream for a pod", func() {
		first := dialAs(leader, pod)
		dialAs(leader, pod)
		Expect(first.refusal()).To(ContainSubstring("another stream"))
	})

	It("ignores fields that a newer sidecar adds", func() {
		w, address := dialAs(leader, pod), nextPodAddress()
		w.send(`{"counters":{"calls":3},"subscribe":["` + address.String() + `"]}` + "\n")
		Expect(w.next().Rules.Bindings).To(ConsistOf(spec.Binding{Address: address}))
	})

	DescribeTable("refuses a hello",
		func(hello, reason string) {
			w := dial(leader)
			w.send(hello)
			Expect(w.refusal()).To(ContainSubstring(reason))
		},
		Entry("of another version", `{"version":2,"token":"x"}`+"\n", "speaks version 2"),
		Entry("that never ends", strings.Repeat("x", 2*spec.MaxHelloBytes), "too large"),
		Entry("in another protocol", "GET / HTTP/1.1\r\n\r\n", "malformed"),
	)

	subscriptions := func(count int) string {
		addresses := make([]netip.AddrPort, count)
		for i := range addresses {
			addresses[i] = nextPodAddress()
		}
		return line(spec.SidecarMessage{Subscribe: addresses})
	}
	DescribeTable("cuts a sidecar off, and no other, for",
		func(text func() string, reason string) {
			neighbour := connect(leader, newPod(pod.Namespace, "cart"))
			w, flood := dialAs(leader, pod), text()
			go func() { _, _ = io.WriteString(w, flood) }()
			Expect(w.refusal()).To(ContainSubstring(reason))

			address := nextPodAddress()
			neighbour.Subscribe(address)
			Eventually(neighbour.Answers).WithArguments(address).Should(HaveLen(1))
			Expect(neighbour.Streams()).To(Equal(1))
		},
		Entry("an oversized message", func() string { return strings.Repeat(" ", spec.MaxMessageBytes) + "{}\n" }, "too large"),
		Entry("too many messages", func() string { return strings.Repeat("{}\n", 100*spec.MessageBurst) }, "too frequent"),
		Entry("too many bytes", func() string { return strings.Repeat(strings.Repeat(" ", spec.MaxMessageBytes/2)+"{}\n", 64) }, "too frequent"),
		Entry("oversized statistics", func() string { return line(spec.SidecarMessage{Stats: make([]spec.Stats, 1<<16)}) }, "too large"),
		Entry("statistics that would swell when decoded", func() string { return `{"stats":[{}` + strings.Repeat(",{}", 1<<18) + "]}\n" }, "32768 objects"),
		Entry("an oversized global usage report", func() string {
			return line(spec.SidecarMessage{Global: &spec.GlobalUsage{Demands: make([]spec.Demand, 1<<16)}})
		}, "too large"),
		Entry("too frequent statistics and global usage reports", func() string {
			return strings.Repeat(line(spec.SidecarMessage{Stats: []spec.Stats{{}}, Global: &spec.GlobalUsage{}}), 100*spec.MessageBurst)
		}, "too frequent"),
		Entry("too many clients to identify", func() string {
			return line(spec.SidecarMessage{Identify: slices.Repeat([]netip.Addr{lastPodIP}, spec.MaxIdentified+1)})
		}, "8192 clients"),
		Entry("too many subscriptions at once", func() string { return subscriptions(spec.MaxSubscriptions + 1) }, "4096 subscriptions"),
		Entry("too many in all", func() string { return subscriptions(spec.MaxSubscriptions) + subscriptions(1) }, "4096 subscriptions"),
		Entry("an address that is a name", func() string { return `{"subscribe":["payments:80"]}` + "\n" }, "malformed"),
		Entry("an address with a zone", func() string { return `{"subscribe":["[fe80::1%eth0]:80"]}` + "\n" }, "no zone"),
	)

	It("serves a sidecar while idle connections fill every pending slot", func() {
		var first net.Conn
		for i := range feed.MaxUnauthenticated + 1 {
			conn, err := net.Dial("tcp", leader.address)
			Expect(err).NotTo(HaveOccurred())
			DeferCleanup(conn.Close)
			if i == 0 {
				first = conn
			}
		}
		connect(leader, pod)
		Expect(first.Read(make([]byte, 1))).Error().To(MatchError(io.EOF))
	})
})
