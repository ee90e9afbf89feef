// Command clidocs prints the manual's CLI reference, from the help of the plugin's own commands.
package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/fusebox-operator/fusebox/internal/cli"
)

const heading = `<!-- Written by "make manifests" from the plugin's help. -->
# CLI reference

This is the help of each ` + "`kubectl fusebox`" + ` command. See also how to [install the plugin](../start/install.md#the-kubectl-plugin),
and the [permissions](../operate/security.md#permissions-for-the-plugin) that it needs.
`

// markdown escapes the characters of help text that Markdown would read as markup.
var markdown = strings.NewReplacer(`\`, `\\`, "|", `\|`, "*", `\*`, "<", "&lt;")

func main() {
	root := cli.NewCommand("")
	fmt.Print(heading)
	printDescription(root)
	printFlags(root)
	fmt.Print("\n| Command | Purpose |\n|---|---|\n")
	for _, command := range root.Commands() {
		fmt.Printf("| [`%[1]s`](#%[1]s) | %s |\n", command.Name(), markdown.Replace(command.Short))
	}
	printSubcommands(root, "##")
}

func printSubcommands(parent *cobra.Command, level string) {
	for _, command := range parent.Commands() {
		name := strings.TrimPrefix(command.CommandPath(), command.Root().CommandPath()+" ")
		fmt.Printf("\n%s %s\n", level, name)
		printBlock("text", command.UseLine())
		printDescription(command)
		printFlags(command)
		if command.Example != "" {
			printBlock("sh", command.Example)
		}
		printSubcommands(command, level+"#")
	}
}

// printDescription keeps the layout of indented paragraphs, which are lists in columns.
func printDescription(command *cobra.Command) {
	description := command.Long
	if description == "" {
		description = command.Short + "."
	}
	for paragraph := range strings.SplitSeq(description, "\n\n") {
		if strings.HasPrefix(paragraph, " ") {
			printBlock("text", paragraph)
		} else {
			fmt.Printf("\n%s\n", markdown.Replace(paragraph))
		}
	}
}

func printFlags(command *cobra.Command) {
	flags := command.NonInheritedFlags()
	if !flags.HasAvailableFlags() {
		return
	}
	fmt.Print("\n| Flag | Meaning |\n|---|---|\n")
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Hidden {
			return
		}
		argument, usage := pflag.UnquoteUsage(flag)
		name := strings.TrimSpace("--" + flag.Name + " " + argument)
		if flag.Shorthand != "" {
			name = "-" + flag.Shorthand + ", " + name
		}
		switch flag.DefValue {
		case "", "false", "0s", "[]":
		default:
			usage += " (default `" + flag.DefValue + "`)"
		}
		fmt.Printf("| `%s` | %s |\n", name, markdown.Replace(usage))
	})
}

// printBlock prints a code block, without the indent that it has in the help.
func printBlock(language, text string) {
	text = strings.ReplaceAll("\n"+text, "\n  ", "\n")
	fmt.Printf("\n```%s%s\n```\n", language, text)
}
