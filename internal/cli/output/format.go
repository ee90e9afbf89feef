// Package output prints for the plugin: tables for people, JSON and YAML for programs, and no text from the cluster
// that a terminal would act on.
package output

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"
)

// Format is the value of -o.
type Format string

// Text is the default, and is for people.
const (
	Text Format = ""
	JSON Format = "json"
	YAML Format = "yaml"
)

// AddFlag gives a command -o.
func (f *Format) AddFlag(command *cobra.Command) {
	command.Flags().VarP(f, "output", "o", "print json or yaml")
	formats := cobra.FixedCompletions([]string{string(JSON), string(YAML)}, cobra.ShellCompDirectiveNoFileComp)
	cobra.CheckErr(command.RegisterFlagCompletionFunc("output", formats))
}

func (f *Format) String() string { return string(*f) }

// Type names the flag's value in help.
func (*Format) Type() string { return "format" }

// Set takes the flag's value.
func (f *Format) Set(value string) error {
	if *f = Format(value); *f != Text && *f != JSON && *f != YAML {
		return errors.New("use json or yaml")
	}
	return nil
}

// Print writes a value as YAML if that is the format, and otherwise as JSON.
func (f Format) Print(w io.Writer, value any) error {
	encoded, err := json.MarshalIndent(value, "", "    ")
	if err != nil {
		return err
	}
	encoded = append(escapeControls(encoded), '\n')
	if f == YAML {
		if encoded, err = yaml.JSONToYAML(encoded); err != nil {
			return err
		}
	}
	_, err = w.Write(encoded)
	return err
}

// escapeControls finishes what package json starts: it leaves DEL and the C1 controls, which terminals obey and YAML forbids.
func escapeControls(encoded []byte) (escaped []byte) {
	for _, r := range string(encoded) {
		if r > '~' && r <= 0xffff && !unicode.IsPrint(r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, r)
		} else {
			escaped = append(escaped, string(r)...)
		}
	}
	return escaped
}
