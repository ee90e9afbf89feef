package pipeline

import (
	"github.com/fusebox-operator/fusebox/proxy/internal/filter"
	"github.com/fusebox-operator/fusebox/proxy/internal/filter/collapse"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

func init() { register(spec.NameCollapse, buildCollapse) }

func buildCollapse(s site, next filter.Filter) filter.Filter {
	if s.rules.Collapse == nil {
		return next
	}
	return collapse.New(*s.rules.Collapse, s.policy.policy.Name, s.policy.timedOut, next)
}
