// Package doctor looks for what keeps Fusebox from protecting calls, and says how to cure each thing that it finds.
//
// It changes nothing: its one pod is created in a dry run. A step that the user may not take is skipped, and the rest go on.
package doctor

import (
	"context"
	"fmt"
	"sync"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/version"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/controllers/certs"
	"github.com/fusebox-operator/fusebox/internal/cli/kube"
	"github.com/fusebox-operator/fusebox/internal/controlplane/overview"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

const (
	system = kube.OperatorNamespace

	reinstall = "apply Fusebox's install.yaml again, or upgrade its Helm release"
	// secondLook is long enough for a leader to renew its Lease, and for a sidecar to redial.
	secondLook = spec.MaxReconnectDelay + time.Second
)

// Environment is what to examine.
type Environment struct {
	API    client.Client
	Leader *kube.Leader
	// Namespace holds the pods and policies to look at. Empty means all.
	Namespace  string
	Plugin     string
	Kubernetes *version.Info
}

// exam holds what several checks read. Each is fetched once, when it is first needed.
type exam struct {
	Environment
	namespaceLabels func() (map[string]map[string]string, error)
	pods            func() ([]*corev1.Pod, error)
	policies        func() ([]v1alpha1.CircuitBreakerPolicy, error)
	webhooks        func() (*admissionv1.MutatingWebhookConfiguration, error)
	fleet           func() (overview.Sidecars, error)
	// leaderless is the install check's finding, which spares the later ones from repeating it.
	leaderless bool
}

// Run runs every check. It fails only if the namespace does not exist, or ctx ends.
func Run(ctx context.Context, patient Environment) (*Report, error) {
	e := &exam{Environment: patient}
	e.namespaceLabels = sync.OnceValues(func() (map[string]map[string]string, error) { return e.readNamespaces(ctx) })
	e.pods = sync.OnceValues(func() ([]*corev1.Pod, error) { return e.readPods(ctx) })
	e.fleet = sync.OnceValues(func() (overview.Sidecars, error) { return e.Leader.Sidecars(ctx, e.Namespace) })
	e.policies = sync.OnceValues(func() ([]v1alpha1.CircuitBreakerPolicy, error) {
		var list v1alpha1.CircuitBreakerPolicyList
		err := e.API.List(ctx, &list, client.InNamespace(e.Namespace))
		if meta.IsNoMatchError(err) {
			err = nil // The install check says so.
		}
		return list.Items, err
	})
	e.webhooks = sync.OnceValues(func() (*admissionv1.MutatingWebhookConfiguration, error) {
		configuration := &admissionv1.MutatingWebhookConfiguration{}
		return configuration, e.API.Get(ctx, client.ObjectKey{Name: certs.WebhookName}, configuration)
	})
	if _, err := e.namespaceLabels(); apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("there is no namespace %q: give -n one that `kubectl get namespaces` lists, or give -A", e.Namespace)
	}

	report := &Report{Namespace: e.Namespace}
	for _, check := range []struct {
		name string
		run  func(context.Context, *Check)
	}{
		{"install", e.install}, {"webhook", e.webhook}, {"injection", e.injection}, {"capture", e.capture},
		{"feed", e.feed}, {"versions", e.versions}, {"policies", e.policyStatuses},
	} {
		done := &Check{Name: check.name, Result: OK}
		check.run(ctx, done)
		report.Checks = append(report.Checks, done)
	}
	return report, ctx.Err()
}

func (e *exam) readNamespaces(ctx context.Context) (map[string]map[string]string, error) {
	var list corev1.NamespaceList
	var err error
	if e.Namespace == "" {
		err = e.API.List(ctx, &list)
	} else {
		list.Items = make([]corev1.Namespace, 1)
		err = e.API.Get(ctx, client.ObjectKey{Name: e.Namespace}, &list.Items[0])
	}
	labels := map[string]map[string]string{}
	for _, namespace := range list.Items {
		labels[namespace.Name] = namespace.Labels
	}
	return labels, err
}

func pause(ctx context.Context, duration time.Duration) {
	select {
	case <-time.After(duration):
	case <-ctx.Done():
	}
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
