package filter

import (
	"cmp"
	"sync/atomic"
	"time"
)

// Latency is a moving mean of how long successes waited for their heads. A filter with a queue needs it to let a call go
// while that could still be answered. The zero value is ready, and racing updates only lose a sample.
type Latency struct{ mean atomic.Int64 }

// Note takes in one call's wait.
func (l *Latency) Note(waited time.Duration) {
	const weight = 8
	mean := cmp.Or(l.Usual(), waited)
	l.mean.Store(int64(mean + (waited-mean)/weight))
}

// Usual returns the mean, which is 0 until a call has been noted.
func (l *Latency) Usual() time.Duration { return time.Duration(l.mean.Load()) }
