package doctor

import (
	"context"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fusebox-operator/fusebox/controllers/certs"
	"github.com/fusebox-operator/fusebox/internal/webhook"
)

var webhookNames = []string{"annotation.inject.fusebox.dev", "namespace.inject.fusebox.dev"}

func (e *exam) webhook(ctx context.Context, c *Check) {
	const name = "MutatingWebhookConfiguration " + certs.WebhookName
	configuration, err := e.webhooks()
	if apierrors.IsNotFound(err) {
		c.add(Fault, "", "there is no "+name+", so no new pod gets a sidecar", reinstall)
		return
	}
	if c.could("get mutatingwebhookconfigurations", err) {
		for _, wanted := range webhookNames {
			i := slices.IndexFunc(configuration.Webhooks, func(w admissionv1.MutatingWebhook) bool { return w.Name == wanted })
			switch {
			case i < 0:
				c.add(Fault, "", name+" lacks the webhook "+wanted, reinstall)
			case len(configuration.Webhooks[i].ClientConfig.CABundle) == 0:
				c.add(Fault, "", name+" has no caBundle, so the API server does not trust the operator",
					"a running operator writes it: start one, and stop any tool that clears the field; its log says more: "+operatorLog)
			case *configuration.Webhooks[i].FailurePolicy != admissionv1.Ignore:
				c.add(Warning, "", name+" has failurePolicy Fail, so pods cannot be created while the operator is down", "set it to Ignore")
			}
		}
	}
	if c.Result != Fault {
		e.tryWebhook(ctx, c)
	}
}

// tryWebhook is the only proof: the webhook fails open, so nothing else shows that the API server cannot reach it.
func (e *exam) tryWebhook(ctx context.Context, c *Check) {
	namespace := e.Namespace
	if namespace == "" || webhook.CheckNamespace(namespace) != nil {
		namespace = metav1.NamespaceDefault
	}
	// The trial's own Forbidden could as well be a quota's or an admission rule's.
	review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
		ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "create", Resource: "pods", Namespace: namespace},
	}}
	if !c.could("create selfsubjectaccessreviews", e.API.Create(ctx, review)) {
		return
	}
	if !review.Status.Allowed {
		c.forbidden("create pods in " + namespace + ", which tries the webhook in a dry run")
		return
	}
	err := webhook.Probe(ctx, e.API, namespace, trialPod())
	if err == nil {
		c.summarize("answered a dry run in namespace %s", namespace)
		return
	}
	cure := "let the API server reach the operator's pods on port 9443, through any firewall between the control plane and the nodes, " +
		"and check that the webhook's namespaceSelector covers " + namespace
	if e.leaderless {
		cure = "mend the install first"
	} else if blocker := e.networkPolicyOnOperator(ctx); blocker != "" {
		cure = fmt.Sprintf("NetworkPolicy %s may be in the way, so apply Fusebox's config/network/operator.yaml; otherwise %s", blocker, cure)
	}
	c.add(Fault, "", fmt.Sprintf("new pods in namespace %s get no sidecar: %v", namespace, err), cure)
}

// trialPod passes restricted Pod Security, whose complaint would otherwise hide the cause.
func trialPod() *corev1.PodTemplateSpec {
	return &corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{
		Name: "trial", Image: "fusebox.invalid/trial",
		SecurityContext: &corev1.SecurityContext{
			RunAsNonRoot: new(true), AllowPrivilegeEscalation: new(false),
			Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
	}}}}
}
