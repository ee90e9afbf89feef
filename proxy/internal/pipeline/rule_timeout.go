package pipeline

import (
	"github.com/fusebox-operator/fusebox/proxy/internal/filter"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

func init() { register(spec.NameTimeout, buildTimeout) }

// buildTimeout always makes a filter, since that also starts the clock for the breaker's slow calls.
func buildTimeout(s site, next filter.Filter) filter.Filter {
	return &filter.Timeout{Timeout: s.rules.timeout, SlowAfter: s.rules.slowAfter, Next: next}
}
