package filter

import (
	"cmp"
	"sync/atomic"
	"time"
)

// MeanLatency is a moving mean of how long successful calls waited for a response. A filter with a queue uses it to end
// a call's wait while there is still time to answer it. The zero value is ready, and racing updates only lose a sample.
type MeanLatency struct{ mean atomic.Int64 }

// Add takes in one call's wait.
func (m *MeanLatency) Add(waited time.Duration) {
	const weight = 8
	mean := cmp.Or(m.Load(), waited)
	m.mean.Store(int64(mean + (waited-mean)/weight))
}

// Load returns the mean, which is 0 until a call has been added.
func (m *MeanLatency) Load() time.Duration { return time.Duration(m.mean.Load()) }
