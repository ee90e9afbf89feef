package compile

import (
	"fmt"
	"time"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// compiler collects faults. A field that has one takes its default, so that it causes no others.
type compiler struct {
	// namespace is the policy's, and server is enforceAt: Server.
	namespace string
	server    bool
	// restoring means that the spec is a Result's Source.
	restoring bool
	// prefix is the path of the block that is being compiled, with its final dot.
	prefix string
	faults *spec.Faults
}

// within returns a compiler for one entry of a list.
func (c *compiler) within(list string, index int) *compiler {
	inner := *c
	inner.prefix += spec.ItemPath(list, index) + "."
	return &inner
}

func (c *compiler) fault(field, problem string) {
	*c.faults = append(*c.faults, spec.Fault{Field: c.prefix + field, Problem: problem, Standalone: true})
}

// choice reads a field that has two values, and reports whether it holds the one that is not the default.
func (c *compiler) choice(field, written, usual, other string) bool {
	if written != "" && written != usual && written != other {
		c.fault(field, fmt.Sprintf("%q must be %s or %s", written, usual, other))
	}
	return written == other
}

func (c *compiler) duration(field string, written v1alpha1.Duration, fallback time.Duration) spec.Duration {
	if written == "" {
		return spec.Duration(fallback)
	}
	var parsed spec.Duration
	if err := parsed.UnmarshalText([]byte(written)); err != nil {
		c.fault(field, err.Error())
		return spec.Duration(fallback)
	}
	return parsed
}

func number(written *int32, fallback int) int {
	if written == nil {
		return fallback
	}
	return int(*written)
}
