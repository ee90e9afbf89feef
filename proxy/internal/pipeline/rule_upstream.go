package pipeline

import (
	"github.com/fusebox-operator/fusebox/proxy/internal/filter"
	"github.com/fusebox-operator/fusebox/proxy/internal/filter/upstream"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// One filter, the last, enforces both of these rules as it calls the target.
func init() {
	register(spec.NameConnectTimeout, func(_ site, last filter.Filter) filter.Filter { return last })
	register(spec.NameFailures, func(s site, _ filter.Filter) filter.Filter { return s.rules.upstream })
}

// newUpstream takes the configured failures, since a bypassed call is still counted.
func (e *EffectivePolicy) newUpstream(r *routeRules) *upstream.Filter {
	failures := *r.configured.Failures
	if r.written.Streaming {
		failures.AbandonedAfter = 0
	}
	return &upstream.Filter{Passive: r.passive, ConnectTimeout: e.policy.ConnectTimeout.Std(), Failures: failures, Answers: e.faults}
}
