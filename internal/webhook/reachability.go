package webhook

import (
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
)

const (
	annotationProbe = v1alpha1.AnnotationPrefix + "probe"
	// causeProbeAnswered marks the status with which the webhook answers a probe.
	causeProbeAnswered metav1.CauseType = "FuseboxProbeAnswered"
	// deniedByFusebox is how the API server words a denial by one of Fusebox's webhooks, which deny only probes.
	deniedByFusebox = `.inject.fusebox.dev" denied the request`
)

// Probe returns nil if the API server would show the webhook a pod made now from this template.
//
// The webhook fails open, so only its own answer proves that. It answers by refusing the dry run,
// before quotas and validation can refuse it for reasons of their own.
func Probe(ctx context.Context, writer client.Writer, namespace string, template *corev1.PodTemplateSpec) error {
	template = template.DeepCopy()
	err := writer.Create(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace, GenerateName: "fusebox-probe-",
			Labels: template.Labels, Annotations: withAnnotation(template.Annotations, annotationProbe, "true"),
		},
		Spec: template.Spec,
	}, client.DryRunAll)
	switch {
	case err == nil:
		return errors.New("the API server did not reach the webhook")
	case isProbeAnswer(err):
		return nil
	}
	return fmt.Errorf("a trial pod did not reach the webhook: %w", err)
}

func isProbe(request admission.Request, pod *corev1.Pod) bool {
	return request.DryRun != nil && *request.DryRun && pod.Annotations[annotationProbe] != ""
}

func answerProbe() admission.Response {
	// Older plugins and operators look for these words, so they must not change.
	response := admission.Denied("the Fusebox webhook answered the probe")
	response.Result.Details = &metav1.StatusDetails{Causes: []metav1.StatusCause{{Type: causeProbeAnswered}}}
	return response
}

// isProbeAnswer also knows the answer of an older operator, which has no cause.
func isProbeAnswer(err error) bool {
	return apierrors.HasStatusCause(err, causeProbeAnswered) || apierrors.IsForbidden(err) && strings.Contains(err.Error(), deniedByFusebox)
}
