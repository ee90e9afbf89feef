package filter

import (
	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/match"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// Admits reports whether the rules let a client through. from may be nil, which is an unknown one.
func Admits(rules *spec.Access, from *Origin) bool {
	var caller spec.Caller
	if known(from) {
		caller = from.Caller
	}
	return match.Admits(rules, caller)
}

func known(from *Origin) bool { return from != nil && len(from.Name) > 0 }

// accessFilter is the filter that admits or denies inbound calls by who makes them.
//
// Package callers says who that is, and the pipeline has waited for its answer before this filter runs. Access is the one
// rule that does not fail open: Bypass leaves it in force, and package capture closes its port while the sidecar is dead.
type accessFilter struct {
	rules          *spec.Access
	named, unknown *protocol.Message
	next           Filter
}

// NewAccess returns the filter for one policy's rules.
func NewAccess(rules *spec.Access, policy string, next Filter) Filter {
	return &accessFilter{
		rules: rules, next: next,
		named:   protocol.NewMessage(protocol.Denied, policy, "", "the policy's access list does not admit this caller's service account"),
		unknown: protocol.NewMessage(protocol.Denied, policy, "", "the caller's address is not that of a known pod, so it is on no allow list"),
	}
}

func (g *accessFilter) Serve(x protocol.Exchange, rc Context) Result {
	switch {
	case Admits(g.rules, rc.From):
		return g.next.Serve(x, rc)
	case known(rc.From):
		return Result{Refusal: protocol.Refusal{Message: g.named}}
	}
	return Result{Refusal: protocol.Refusal{Message: g.unknown}}
}
