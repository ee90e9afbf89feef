package override

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"gomodules.xyz/jsonpatch/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/internal/cli/kube"
)

// SetOnPolicy writes an override on a policy, or on its route if one is named. A nil override clears it.
func SetOnPolicy(ctx context.Context, api client.Client, leader *kube.Leader, key client.ObjectKey, route string,
	override *v1alpha1.Override) (*Change, error) {
	change := &Change{Policy: key.String(), Route: route, Override: override}
	var policy *v1alpha1.CircuitBreakerPolicy
	// The API server calls a failed test Invalid.
	err := retry.OnError(retry.DefaultRetry, apierrors.IsInvalid, func() error {
		policy = &v1alpha1.CircuitBreakerPolicy{}
		if err := api.Get(ctx, key, policy); apierrors.IsNotFound(err) {
			return noSuchPolicy(ctx, api, key)
		} else if err != nil {
			return err
		}
		current, path, err := locate(policy, route)
		if err != nil {
			return err
		}
		// Written now, it would come into force unasked on the day that somebody mends the policy.
		if fault := validationMessage(policy); fault != "" && override != nil {
			return fmt.Errorf("nothing was written, because policy %s is invalid and no edit of it reaches a sidecar. %s", key, fault)
		}
		if change.Changed = !reflect.DeepEqual(current, override); !change.Changed {
			return nil
		}
		return patch(ctx, api, policy, path, override)
	})
	if err != nil {
		return nil, err
	}
	change.poll = (&policyWait{Change: change, api: api, leader: leader, written: policy}).poll
	return change, nil
}

// patch touches one field, so it keeps those that this release does not know. It tests the generation, which
// changes if routes move, and not the resourceVersion, which a busy status changes every second.
func patch(ctx context.Context, api client.Client, policy *v1alpha1.CircuitBreakerPolicy, path string,
	override *v1alpha1.Override) error {
	edit := jsonpatch.NewOperation("remove", path, nil)
	if override != nil {
		edit = jsonpatch.NewOperation("add", path, override)
	}
	body, err := json.Marshal([]jsonpatch.Operation{jsonpatch.NewOperation("test", "/metadata/generation", policy.Generation), edit})
	if err != nil {
		return err
	}
	return api.Patch(ctx, policy, client.RawPatch(types.JSONPatchType, body), fieldOwner)
}

// locate returns the override that is written on a policy or its route, and that field's JSON pointer.
func locate(policy *v1alpha1.CircuitBreakerPolicy, route string) (*v1alpha1.Override, string, error) {
	if route == "" {
		return policy.Spec.Override, "/spec/override", nil
	}
	names := RouteNames(policy)
	if i := slices.Index(names, route); i >= 0 {
		return policy.Spec.Routes[i].Override, fmt.Sprintf("/spec/routes/%d/override", i), nil
	}
	if len(names) == 0 {
		return nil, "", fmt.Errorf("policy %s has no routes: leave out --route", client.ObjectKeyFromObject(policy))
	}
	return nil, "", fmt.Errorf("policy %s has no route %q that takes an override: use one of %s, or leave out --route",
		client.ObjectKeyFromObject(policy), route, abbreviate(names))
}

// RouteNames lists the routes that can take an override.
func RouteNames(policy *v1alpha1.CircuitBreakerPolicy) (names []string) {
	for i := range policy.Spec.Routes {
		names = append(names, policy.Spec.Routes[i].Name)
	}
	return names
}

func noSuchPolicy(ctx context.Context, api client.Client, key client.ObjectKey) error {
	var policies v1alpha1.CircuitBreakerPolicyList
	_ = api.List(ctx, &policies, client.InNamespace(key.Namespace)) // Without the list, the advice is only less exact.
	var names []string
	for i := range policies.Items {
		names = append(names, policies.Items[i].Name)
	}
	advice := "`kubectl get cb -A` lists them, and -n chooses the namespace"
	if len(names) > 0 {
		advice = "use one of " + abbreviate(names) + ", or choose another namespace with -n"
	}
	return fmt.Errorf("there is no policy %q in namespace %s: %s", key.Name, key.Namespace, advice)
}

func abbreviate(names []string) string {
	const few = 10
	if len(names) > few {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:few], ", "), len(names)-few)
	}
	return strings.Join(names, ", ")
}
