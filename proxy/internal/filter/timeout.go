// Package filter is the stage that starts a call's clocks. Whichever later stage waits enforces them.
package filter

import (
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
)

// Timeout gives each call its timeout, and the time after which it is slow. Either may be call.Forever.
type Timeout struct {
	Timeout, SlowAfter time.Duration
	Next               Stage
}

// Serve implements Stage.
func (s *Timeout) Serve(x protocol.Exchange, plan Plan) Result {
	plan.Budget, plan.SlowAfter = s.Timeout, s.SlowAfter
	return s.Next.Serve(x, plan)
}
