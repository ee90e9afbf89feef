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
func (f *Timeout) Serve(x protocol.Exchange, rc Context) Result {
	rc.Budget, rc.SlowAfter = f.Timeout, f.SlowAfter
	return f.Next.Serve(x, rc)
}
