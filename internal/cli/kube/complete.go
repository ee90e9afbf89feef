package kube

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// completionTimeout is how long a shell is kept waiting.
const completionTimeout = 5 * time.Second

// CompleteNames offers the names of some kinds, in the command's namespace. On any error it offers none.
func (c *Cluster) CompleteNames(kinds ...client.ObjectList) cobra.CompletionFunc {
	return Complete(func(ctx context.Context, _ *cobra.Command, _ []string) (names []string) {
		for _, kind := range kinds {
			more, _ := c.names(ctx, kind)
			names = append(names, more...)
		}
		return names
	})
}

// Complete offers the names that find returns, or none if it is slow.
func Complete(find func(ctx context.Context, command *cobra.Command, args []string) []string) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(command.Context(), completionTimeout)
		defer cancel()
		// Discovery takes no context, so it is left behind.
		found := make(chan []string, 1)
		go func() { found <- find(ctx, command, args) }()
		select {
		case names := <-found:
			return offer(names, prefix)
		case <-ctx.Done():
			return offer(nil, prefix)
		}
	}
}

// FirstArgument completes a command's first argument alone.
func FirstArgument(complete cobra.CompletionFunc) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return complete(command, args, prefix)
	}
}

func (c *Cluster) names(ctx context.Context, kind client.ObjectList) (names []string, err error) {
	api, err := c.Client()
	if err != nil {
		return nil, err
	}
	namespace, err := c.Namespace()
	if err != nil {
		return nil, err
	}
	groupVersionKind, err := api.GroupVersionKindFor(kind)
	if err != nil {
		return nil, err
	}
	var list metav1.PartialObjectMetadataList
	list.SetGroupVersionKind(groupVersionKind)
	err = api.List(ctx, &list, client.InNamespace(namespace))
	for _, item := range list.Items {
		names = append(names, item.Name)
	}
	return names, err
}

func (c *Cluster) completeContexts(_ *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
	raw, _ := c.flags.ToRawKubeConfigLoader().RawConfig()
	return offer(slices.Collect(maps.Keys(raw.Contexts)), prefix)
}

func offer(names []string, prefix string) ([]string, cobra.ShellCompDirective) {
	slices.Sort(names)
	names = slices.DeleteFunc(slices.Compact(names), func(name string) bool { return !strings.HasPrefix(name, prefix) })
	return names, cobra.ShellCompDirectiveNoFileComp
}
