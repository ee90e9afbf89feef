package testenv

import (
	"context"
	"os"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/yaml"
)

// This file gives a Ginkgo suite a real API server that calls a manager's webhook server
// as config/webhook tells it to.

// manifest is relative to a package directly under controllers/.
const manifest = "../../config/webhook/webhook.yaml"

// StartWithWebhook starts the API server and a manager that setup has filled. Call it in BeforeSuite.
func StartWithWebhook(setup func(manager.Manager)) *Env {
	ginkgo.GinkgoHelper()
	text, err := os.ReadFile(manifest)
	gomega.Expect(err).NotTo(gomega.HaveOccurred())
	configuration := &admissionv1.MutatingWebhookConfiguration{}
	gomega.Expect(yaml.UnmarshalStrict(text, configuration)).To(gomega.Succeed())
	for i := range configuration.Webhooks {
		configuration.Webhooks[i].TimeoutSeconds = new(int32(30)) // a loaded machine must not look like an outage
	}
	env := Start(func(e *envtest.Environment) {
		e.WebhookInstallOptions.MutatingWebhooks = append(e.WebhookInstallOptions.MutatingWebhooks, configuration)
	})

	serving := env.WebhookInstallOptions
	mgr, err := manager.New(env.Config, manager.Options{
		Scheme:        env.Scheme,
		Metrics:       server.Options{BindAddress: "0"},
		WebhookServer: webhook.NewServer(webhook.Options{Host: serving.LocalServingHost, Port: serving.LocalServingPort, CertDir: serving.LocalServingCertDir}),
	})
	gomega.Expect(err).NotTo(gomega.HaveOccurred())
	setup(mgr)

	ctx, stop := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- mgr.Start(ctx) }()
	ginkgo.DeferCleanup(func() error {
		stop()
		return <-ended
	})
	return env
}
