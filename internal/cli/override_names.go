package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/internal/cli/override"
)

// policyKey takes NAME, kubectl's cb/NAME, and NAMESPACE/NAME, which is how refusals, top and the dashboard name a policy.
func (o *overrideOptions) policyKey(command *cobra.Command, argument string) (client.ObjectKey, error) {
	namespace, err := o.kube.Namespace()
	first, name, qualified := strings.Cut(argument, "/")
	kinds := []string{"cb", "circuitbreaker", "circuitbreakers", "circuitbreakerpolicy", "circuitbreakerpolicies"}
	switch {
	case !qualified:
		name = argument
	case first == "" || name == "" || strings.Contains(name, "/"):
		return client.ObjectKey{}, fmt.Errorf("%q is no policy's name: write NAME or NAMESPACE/NAME", argument)
	case slices.Contains(kinds, strings.TrimSuffix(first, "."+v1alpha1.GroupVersion.Group)):
	case err == nil && command.Flags().Changed("namespace") && first != namespace:
		return client.ObjectKey{}, fmt.Errorf("%s is not in namespace %s: leave out -n", argument, namespace)
	default:
		namespace = first
	}
	return client.ObjectKey{Namespace: namespace, Name: name}, err
}

func (o *overrideOptions) routeNames(ctx context.Context, command *cobra.Command, args []string) []string {
	var policy v1alpha1.CircuitBreakerPolicy
	if api, err := o.kube.Client(); err == nil && len(args) == 1 {
		if key, err := o.policyKey(command, args[0]); err == nil {
			_ = api.Get(ctx, key, &policy) // A shell has nowhere to show an error.
		}
	}
	return override.RouteNames(&policy)
}
