package feed

import (
	"context"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	authenticationclient "k8s.io/client-go/kubernetes/typed/authentication/v1"
	"k8s.io/client-go/rest"

	"github.com/fusebox-operator/fusebox/internal/controlplane/reports"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// +kubebuilder:rbac:groups=authentication.k8s.io,resources=tokenreviews,verbs=create

// Token reviews have their own rate limit: a wave of reconnects must neither take minutes nor starve status writes.
const (
	reviewsPerSecond = 250
	reviewBurst      = 500
)

// What the API server says of a token that is bound to a pod.
const (
	serviceAccountPrefix = "system:serviceaccount:"
	podNameKey           = "authentication.kubernetes.io/pod-name"
	podUIDKey            = "authentication.kubernetes.io/pod-uid"
)

var errBadToken = refusal{
	reasonToken, "the token is not valid: it must be a live pod's projected ServiceAccount token of audience " + spec.TokenAudience,
}

type reviewer struct {
	reviews authenticationclient.TokenReviewInterface
}

func newReviewer(config *rest.Config) (*reviewer, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.Burst, config.RateLimiter = reviewsPerSecond, reviewBurst, nil
	client, err := authenticationclient.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return &reviewer{reviews: client.TokenReviews()}, nil
}

// identify returns the pod that a token was issued to.
func (r *reviewer) identify(ctx context.Context, token string) (reports.Pod, error) {
	if token == "" {
		return reports.Pod{}, errBadToken
	}
	review, err := r.reviews.Create(ctx, &authenticationv1.TokenReview{
		Spec: authenticationv1.TokenReviewSpec{Token: token, Audiences: []string{spec.TokenAudience}},
	}, metav1.CreateOptions{})
	if err != nil {
		return reports.Pod{}, refusal{reasonReviewFailed, "the operator cannot have the token reviewed: " + err.Error()}
	}
	// An authenticator that knows nothing of audiences accepts a token without naming ours.
	if !review.Status.Authenticated || !slices.Contains(review.Status.Audiences, spec.TokenAudience) {
		return reports.Pod{}, errBadToken
	}
	user := review.Status.User
	account, isServiceAccount := strings.CutPrefix(user.Username, serviceAccountPrefix)
	namespace, _, _ := strings.Cut(account, ":")
	names, uids := user.Extra[podNameKey], user.Extra[podUIDKey]
	if !isServiceAccount || len(names) != 1 || len(uids) != 1 {
		return reports.Pod{}, errBadToken
	}
	return reports.Pod{Namespace: namespace, Name: names[0], UID: types.UID(uids[0])}, nil
}
