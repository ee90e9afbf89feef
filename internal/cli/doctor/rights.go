package doctor

import (
	"context"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/controllers/certs"
	"github.com/fusebox-operator/fusebox/internal/cluster"
)

// needed has one right for each job of the operator's. A running replica that has lost one still looks ready.
var needed = []authorizationv1.ResourceAttributes{
	{Verb: "watch", Group: v1alpha1.GroupVersion.Group, Resource: "circuitbreakerpolicies"},
	{Verb: "update", Group: v1alpha1.GroupVersion.Group, Resource: "circuitbreakerpolicies", Subresource: "status"},
	{Verb: "watch", Resource: "pods"},
	{Verb: "create", Resource: "pods"},
	{Verb: "watch", Resource: "services"},
	{Verb: "get", Resource: "namespaces"},
	{Verb: "list", Resource: "limitranges"},
	{Verb: "list", Resource: "resourcequotas"},
	{Verb: "watch", Group: "discovery.k8s.io", Resource: "endpointslices"},
	{Verb: "patch", Group: "apps", Resource: "deployments"},
	{Verb: "create", Group: "authentication.k8s.io", Resource: "tokenreviews"},
	{Verb: "patch", Group: "admissionregistration.k8s.io", Resource: "mutatingwebhookconfigurations", Name: certs.WebhookName},
	{Verb: "get", Resource: "secrets", Namespace: system, Name: certs.SecretName},
	{Verb: "watch", Resource: "configmaps", Namespace: system, Name: cluster.BypassKey.Name},
	{Verb: "update", Group: "coordination.k8s.io", Resource: "leases", Namespace: system, Name: operator.Name},
}

func (e *exam) rights(ctx context.Context, c *Check, account string) {
	var lacking []string
	for _, right := range needed {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User: serviceaccount.MakeUsername(system, account), Groups: serviceaccount.MakeGroupNames(system), ResourceAttributes: &right,
		}}
		if !c.could("create subjectaccessreviews, which check the operator's rights", e.API.Create(ctx, review)) {
			return
		}
		if !review.Status.Allowed {
			lacking = append(lacking, strings.TrimSuffix(right.Verb+" "+right.Resource+"/"+right.Subresource, "/"))
		}
	}
	if len(lacking) > 0 {
		c.add(Fault, "", "the operator may not "+strings.Join(lacking, ", "), "restore its roles and their bindings: "+reinstall)
	}
}
