package testenv

import (
	"context"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// CutOff takes the CA bundle out of the configuration, so that the API server cannot reach the
// webhook, as just after an install. The API server takes a moment to notice, both ways.
func CutOff(ctx context.Context, c client.Client) (restore func(context.Context)) {
	ginkgo.GinkgoHelper()
	swap := func(ctx context.Context, bundle []byte) (previous []byte) {
		configuration := &admissionv1.MutatingWebhookConfiguration{}
		gomega.Expect(c.Get(ctx, client.ObjectKey{Name: "fusebox"}, configuration)).To(gomega.Succeed())
		for i := range configuration.Webhooks {
			previous, configuration.Webhooks[i].ClientConfig.CABundle = configuration.Webhooks[i].ClientConfig.CABundle, bundle
		}
		gomega.Expect(c.Update(ctx, configuration)).To(gomega.Succeed())
		return previous
	}
	bundle := swap(ctx, nil)
	return func(ctx context.Context) { swap(ctx, bundle) }
}
