package feed_test

import (
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/controllers/certs"
)

var _ = Describe("Two replicas", func() {
	var (
		system        string
		first, second *replica
		pod           *corev1.Pod
		address       netip.AddrPort
		payments      *policy
		caller        *sidecar
	)
	BeforeEach(func() {
		system = newNamespace()
		service := newService(newNamespace(), "payments")
		pod = newPod(service.Namespace, "checkout")
		first = startReplica(system)
		Eventually(first.serving).Should(BeTrue())
		second = startReplica(system)
		address, payments = addressOf(service), policyFor(service).publishTo(first)

		caller = connect(second, pod)
		caller.Subscribe(address)
		caller.SetReport(payments.tripped("down"))
		sidecarsOf(first, payments).Should(ConsistOf(reporting(pod, payments.tripped("down"))))
	})

	It("pass a follower's streams on to the leader, goodbye included", func() {
		Expect(caller.Binding(address)).To(Equal(payments.binding(address)))
		Expect(second.serving()).To(BeFalse())
		caller.stop()
		sidecarsOf(first, payments).Should(BeEmpty())
	})

	It("hand over without ever saying that there is no policy, and get the whole state again", func() {
		object := &v1alpha1.CircuitBreakerPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: "payments"}}
		object.Spec.Target.Service = "payments"
		Expect(env.Client.Create(ctx, object)).To(Succeed())
		DeferCleanup(env.Client.Delete, ctx, object)

		first.stop()
		Eventually(second.elected).Should(BeClosed())
		Eventually(caller.Connected).Should(BeFalse())
		Consistently(caller.Connected, 3*time.Second).Should(BeFalse(), "its policies are not published yet")
		Expect(second.serving()).To(BeFalse())

		payments.publishTo(second)
		sidecarsOf(second, payments).Should(ConsistOf(reporting(pod, payments.tripped("down"))))
		Expect(caller.Answers(address)).To(HaveEach(payments.binding(address)))
		Consistently(first.reports.Sidecars, 2*time.Second).WithArguments(payments.name()).
			Should(ConsistOf(HaveField("Connected", true)), "the old leader must not blame the sidecar")
	})

	It("close the streams of a leader that loses its lease", func() {
		Eventually(func(g Gomega) {
			var lease coordinationv1.Lease
			g.Expect(env.Client.Get(ctx, leaseIn(system), &lease)).To(Succeed())
			lease.Spec.HolderIdentity, lease.Spec.LeaseDurationSeconds = new(second.address+"_usurper"), new(int32(3600))
			g.Expect(env.Client.Update(ctx, &lease)).To(Succeed())
		}).Should(Succeed())
		Eventually(first.stopped).Should(BeClosed())
		Expect(first.err).To(MatchError("leader election lost"))
		Eventually(caller.Connected).Should(BeFalse())
		Expect(caller.Binding(address)).To(Equal(payments.binding(address)))
	})

	It("rotate the CA under a running sidecar, which keeps the new bundle across its restart", func() {
		old := string(first.authority.Bundle())
		editSecret := func(edit func(*corev1.Secret)) {
			GinkgoHelper()
			var secret corev1.Secret
			Expect(env.Client.Get(ctx, types.NamespacedName{Namespace: system, Name: certs.SecretName}, &secret)).To(Succeed())
			patch := client.MergeFrom(secret.DeepCopy())
			edit(&secret)
			Expect(env.Client.Patch(ctx, &secret, patch)).To(Succeed())
		}
		editSecret(func(s *corev1.Secret) { metav1.SetMetaDataAnnotation(&s.ObjectMeta, certs.RotateAnnotation, "true") })
		Eventually(func() (int, error) {
			saved, err := os.ReadFile(filepath.Join(caller.config.StateDir, "state.json"))
			return strings.Count(string(saved), "BEGIN CERTIFICATE"), err
		}).Should(Equal(2))
		Expect(caller.Streams()).To(Equal(1))
		caller.stop()

		By("letting both overlaps pass while the sidecar is down")
		editSecret(func(s *corev1.Secret) {
			signsFrom := regexp.MustCompile(`"signsFrom": "[^"]*"`)
			s.Data[certs.SecretKey] = signsFrom.ReplaceAll(s.Data[certs.SecretKey], []byte(`"signsFrom": "2020-01-01T00:00:00Z"`))
		})
		Eventually(first.authority.Bundle).ShouldNot(ContainSubstring(old))

		Expect(string(caller.config.CA)).To(Equal(old), "a pod's environment never changes")
		restarted := runSidecar(caller.config)
		Expect(restarted.Binding(address)).To(Equal(payments.binding(address)))
		Eventually(restarted.Connected).Should(BeTrue())
	})
})
