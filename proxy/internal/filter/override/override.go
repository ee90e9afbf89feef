// Package override is the stage for override: Open, which refuses every call and admits no probe.
package override

import (
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/filter"
	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// Open is a circuit that a person has opened.
type Open struct {
	message *protocol.Message
	until   time.Time
}

// NewOpen returns the stage for one of a policy's overrides.
func NewOpen(policy string, override *spec.Override) *Open {
	detail := "the circuit is forced open"
	if override.Reason != "" {
		detail += ": " + override.Reason
	}
	return &Open{message: protocol.NewMessage(protocol.CircuitOpen, policy, spec.RuleOverride, detail), until: override.Until}
}

// Serve implements stage.Stage.
func (o *Open) Serve(protocol.Exchange, filter.Plan) filter.Result {
	refusal := protocol.Refusal{Message: o.message}
	if !o.until.IsZero() {
		refusal.RetryAfter = max(0, time.Until(o.until))
	}
	return filter.Result{Refusal: refusal}
}
