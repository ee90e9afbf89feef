// Package uptime is the sidecar's clock: the time since the process started. It never jumps,
// and costs half of time.Now, which also reads the wall clock.
package uptime

import (
	"math"
	"time"
)

// Never is later than every other moment.
const Never = time.Duration(math.MaxInt64)

var start = time.Now()

// Now returns the present moment.
func Now() time.Duration { return time.Since(start) }

// After returns the moment d after from, or Never if that is out of range.
func After(from, d time.Duration) time.Duration { return from + min(d, Never-from) }

// Wall returns the date and time of a moment, by the wall clock as it is set now.
func Wall(moment time.Duration) time.Time { return time.Now().Add(moment - Now()).UTC() }
