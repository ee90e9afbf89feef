package webhook

import (
	"context"
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	webhookerrors "k8s.io/apiserver/pkg/admission/plugin/webhook/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/fusebox-operator/fusebox/internal/testenv"
)

var _ = Describe("The webhook", func() {
	It("lets pods start while it is out of reach, which the probe detects", func(ctx context.Context) {
		ns := newNamespace(ctx, nil)
		restore := testenv.CutOff(ctx, cluster.Client)
		DeferCleanup(func(ctx context.Context) {
			restore(ctx)
			Eventually(func() error { return probe(ctx, ns) }).Should(Succeed())
		})
		Eventually(func() error { return probe(ctx, ns) }).Should(MatchError(ContainSubstring("did not reach the webhook")))
		pod, _ := create(ctx, ns, newPod())
		Expect(pod.Spec.InitContainers).To(BeEmpty())
	})

	It("answers a probe with a cause, and in the words that an older plugin looks for", func(ctx context.Context) {
		pod := newPod(annotated("probe", "true"), func(p *corev1.Pod) { p.Namespace = "default" })
		err := cluster.Client.Create(ctx, pod, client.DryRunAll)
		Expect(apierrors.HasStatusCause(err, causeProbeAnswered)).To(BeTrue(), fmt.Sprint(err))
		Expect(err).To(MatchError(ContainSubstring("the Fusebox webhook answered the probe")))
	})

	It("is told from other webhooks when it is older, and answers with no cause", func(ctx context.Context) {
		deniedBy := func(name string) error { return webhookerrors.ToStatusErr(name, admission.Denied("no").Result) }
		Expect(isProbeAnswer(deniedBy(fuseboxEntry(ctx).Name))).To(BeTrue())
		Expect(isProbeAnswer(deniedBy("other.example.com"))).To(BeFalse())
	})
})
