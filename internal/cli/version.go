package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fusebox-operator/fusebox/internal/cli/kube"
	"github.com/fusebox-operator/fusebox/internal/cli/output"
)

type versions struct {
	Plugin   string `json:"plugin"`
	Operator string `json:"operator,omitempty"`
	// Sidecars counts the connected ones of each release. It is nil if the operator was not asked.
	Sidecars map[string]int `json:"sidecars,omitzero"`
}

func newVersionCommand(cl *kube.Cluster) *cobra.Command {
	var format output.Format
	var clientOnly bool
	command := &cobra.Command{
		Use:   "version",
		Short: "Print the versions of the plugin, the operator and the sidecars",
		Long: `Print the versions of the plugin, the operator and the connected sidecars: those of every
namespace, unless -n is given. If the cluster cannot be asked, it prints the plugin's and fails.`,
		Example: `  kubectl fusebox version
  kubectl fusebox version --client`,
		Args:              namespaceOnly,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, _ []string) (err error) {
			found := versions{Plugin: command.Root().Version}
			if !clientOnly {
				err = found.ask(command, cl)
			}
			if format != output.Text {
				return errors.Join(err, format.Print(command.OutOrStdout(), found))
			}
			return errors.Join(err, found.print(command.OutOrStdout()))
		},
	}
	command.Flags().BoolVar(&clientOnly, "client", false, "print only the plugin's, with no cluster")
	cl.AddAllNamespaces(command)
	format.AddFlag(command)
	return command
}

func (v *versions) ask(command *cobra.Command, cl *kube.Cluster) error {
	leader, namespace, err := leaderAndNamespace(cl)
	if err != nil {
		return err
	}
	if !command.Flags().Changed("namespace") {
		namespace = ""
	}
	if err := checkNamespace(command.Context(), cl, namespace); err != nil {
		return err
	}
	connected, err := leader.Sidecars(command.Context(), namespace)
	if err != nil {
		return err
	}
	v.Operator, v.Sidecars = cmp.Or(connected.Version, "unknown"), map[string]int{}
	for _, sidecar := range connected.Sidecars {
		v.Sidecars[cmp.Or(sidecar.Version, "unknown")]++
	}
	return nil
}

func (v *versions) print(w io.Writer) error {
	var table output.Table
	table.Row("Plugin:", v.Plugin)
	if v.Operator != "" {
		var counts []string
		for _, release := range slices.Sorted(maps.Keys(v.Sidecars)) {
			counts = append(counts, fmt.Sprintf("%s (%d)", release, v.Sidecars[release]))
		}
		table.Row("Operator:", v.Operator)
		table.Row("Sidecars:", cmp.Or(strings.Join(counts, ", "), "none is connected"))
	}
	return table.Print(w)
}
