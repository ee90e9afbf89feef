// Package timeout is the stage that starts a call's clocks. Whichever later stage waits enforces them.
package timeout

import (
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/filter"
	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
)

// Stage gives each call its timeout, and the time after which it is slow. Either may be call.Forever.
type Stage struct {
	Timeout, SlowAfter time.Duration
	Next               filter.Stage
}

// Serve implements filter.Stage.
func (s *Stage) Serve(x protocol.Exchange, plan filter.Plan) filter.Result {
	plan.Budget, plan.SlowAfter = s.Timeout, s.SlowAfter
	return s.Next.Serve(x, plan)
}
