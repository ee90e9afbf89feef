package pipeline

import (
	"github.com/fusebox-operator/fusebox/proxy/internal/filter"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

func init() { register(spec.NameOverride, buildOverride) }

// buildOverride makes a filter only for Open. The other states act through the rules that they make inactive.
func buildOverride(s site, next filter.Filter) filter.Filter {
	if !s.rules.Override.Is(spec.ForceOpen) {
		return next
	}
	return filter.NewForcedOpen(s.policy.policy.Name, s.rules.Override)
}
