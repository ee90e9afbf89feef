package webhook

import (
	"context"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/fusebox-operator/fusebox/internal/testenv"
)

var cluster *testenv.Env

func TestWebhook(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Injection webhook")
}

var _ = BeforeSuite(func(ctx context.Context) {
	cluster = testenv.StartWithWebhook(func(mgr manager.Manager) {
		SetupWithManager(mgr, Options{Image: testSidecar.image, CABundle: func() []byte { return testSidecar.caBundle }})
		mgr.GetWebhookServer().Register("/other", otherInjector)
	})
	Eventually(func() error { return probe(ctx, "default") }).Should(Succeed())
})

func probe(ctx context.Context, namespace string) error {
	return Probe(ctx, cluster.Client, namespace, &corev1.PodTemplateSpec{Spec: newPod().Spec})
}

func newNamespace(ctx context.Context, labels map[string]string) string {
	GinkgoHelper()
	ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "shop-", Labels: labels}}
	Expect(cluster.Client.Create(ctx, ns)).To(Succeed())
	return ns.Name
}

type warnings []string

func (w *warnings) HandleWarningHeaderWithContext(_ context.Context, _ int, _, text string) {
	*w = append(*w, text)
}

// create returns the pod as the API server stored it, and the warnings that its creator sees.
func create(ctx context.Context, namespace string, pod *corev1.Pod) (*corev1.Pod, warnings) {
	GinkgoHelper()
	var seen warnings
	config := rest.CopyConfig(cluster.Config)
	config.WarningHandlerWithContext = &seen
	user, err := client.New(config, client.Options{Scheme: cluster.Scheme, Mapper: cluster.Client.RESTMapper()})
	Expect(err).NotTo(HaveOccurred())
	pod = pod.DeepCopy()
	pod.Namespace = namespace
	Expect(user.Create(ctx, pod)).To(Succeed())
	return pod, seen
}

// tryPlain creates the pod in a dry run, as if there were no Fusebox.
func tryPlain(ctx context.Context, namespace string, pod *corev1.Pod) (*corev1.Pod, error) {
	pod = pod.DeepCopy()
	pod.Namespace, pod.Annotations = namespace, nil
	return pod, cluster.Client.Create(ctx, pod, client.DryRunAll)
}
