package filter

import (
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
)

// Timeout is the filter that starts a call's clocks. Whichever later filter waits enforces them.
type Timeout struct {
	Timeout, SlowAfter time.Duration
	Next               Filter
}

// Serve implements Filter.
func (s *Timeout) Serve(x protocol.Exchange, rc Context) Result {
	rc.Budget, rc.SlowAfter = s.Timeout, s.SlowAfter
	return s.Next.Serve(x, rc)
}
