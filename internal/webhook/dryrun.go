package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	patcher "github.com/evanphx/json-patch/v5"
	"gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
)

// The operator creates pods only in dry runs, but RBAC has no verb for those: config/rbac/dry-run-only.yaml holds it to them.
// +kubebuilder:rbac:groups="",resources=pods,verbs=create

const (
	// rehearsalTimeout leaves time to answer within config/webhook's timeoutSeconds.
	rehearsalTimeout = 3 * time.Second

	annotationProbe = v1alpha1.AnnotationPrefix + "probe"
	probeAnswer     = "the Fusebox webhook answered the probe"
)

// rehearse finds the rules that a namespace does not show: a cluster-wide Pod Security default, or an admission policy.
// It returns m unless the cluster would refuse that, then the unprivileged mutation if that is admitted,
// and an error if only the bare pod is. A rehearsal that proves nothing returns m.
func rehearse(ctx context.Context, writer client.Writer, request admission.Request, m mutation, unprivileged func() mutation) (mutation, error) {
	ctx, cancel := context.WithTimeout(ctx, rehearsalTimeout)
	defer cancel()
	create := func(raw []byte, optOut bool) error {
		pod := &unstructured.Unstructured{}
		if err := pod.UnmarshalJSON(raw); err != nil {
			return err
		}
		pod.SetNamespace(request.Namespace)
		if optOut {
			pod.SetAnnotations(with(pod.GetAnnotations(), v1alpha1.AnnotationInject, "false"))
		}
		return writer.Create(ctx, pod, client.DryRunAll)
	}

	injected, err := applyPatch(request.Object.Raw, m.patch)
	if err != nil {
		return m, fmt.Errorf("the sidecar's patch does not fit this pod (%w): report this as a bug", err)
	}
	refusal := create(injected, false)
	if !apierrors.IsForbidden(refusal) && !apierrors.IsInvalid(refusal) && !apierrors.IsBadRequest(refusal) {
		return m, nil
	}
	if m.mayUseEnv {
		if other := unprivileged(); other.injects {
			if injected, err := applyPatch(request.Object.Raw, other.patch); err == nil && create(injected, false) == nil {
				return other, nil
			}
		}
	}
	if create(request.Object.Raw, true) == nil {
		return m, fmt.Errorf("the cluster would refuse the pod with the sidecar; exempt Fusebox's containers from this rule: %w", refusal)
	}
	return m, nil
}

func applyPatch(document []byte, operations []jsonpatch.Operation) ([]byte, error) {
	encoded, err := json.Marshal(operations)
	if err != nil {
		return nil, err
	}
	patch, err := patcher.DecodePatch(encoded)
	if err != nil {
		return nil, err
	}
	return patch.Apply(document)
}

// Probe returns nil if the API server would show the webhook a pod made now from this template.
//
// The webhook fails open, so only its own answer proves that. It answers by refusing the dry run,
// before quotas and validation can refuse it for reasons of their own.
func Probe(ctx context.Context, writer client.Writer, namespace string, template *corev1.PodTemplateSpec) error {
	template = template.DeepCopy()
	err := writer.Create(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace, GenerateName: "fusebox-probe-",
			Labels: template.Labels, Annotations: with(template.Annotations, annotationProbe, "true"),
		},
		Spec: template.Spec,
	}, client.DryRunAll)
	switch {
	case err == nil:
		return errors.New("the API server did not reach the webhook")
	case strings.Contains(err.Error(), probeAnswer):
		return nil
	}
	return fmt.Errorf("a trial pod did not reach the webhook: %w", err)
}

func isProbe(request admission.Request, pod *corev1.Pod) bool {
	return request.DryRun != nil && *request.DryRun && pod.Annotations[annotationProbe] != ""
}

func with(annotations map[string]string, key, value string) map[string]string {
	if annotations == nil {
		annotations = map[string]string{}
	}
	annotations[key] = value
	return annotations
}
