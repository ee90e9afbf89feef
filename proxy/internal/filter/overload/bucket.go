package overload

import (
	"math"
	"sync/atomic"
	"time"
)

// tokenBucket enforces maxPerSecond. It is kept as the moment at which it will be full.
type tokenBucket struct{ fullAt atomic.Int64 }

// A whole second's calls at once would leave a queue that a server running near its limit never works off.
const burstDivisor, minBurst = 10, 10

// take returns 0 if the call may go, and otherwise how long it is until one may.
func (b *tokenBucket) take(now time.Duration, perSecond int) time.Duration {
	cost := costAt(perSecond)
	burst := cost * time.Duration(max(perSecond/burstDivisor, min(perSecond, minBurst)))
	for {
		fullAt := b.fullAt.Load()
		next := max(now, time.Duration(fullAt)) + cost
		if wait := next - now - burst; wait > 0 {
			return wait
		}
		if b.fullAt.CompareAndSwap(fullAt, int64(next)) {
			return 0
		}
	}
}

func (b *tokenBucket) refund(perSecond int) { b.fullAt.Add(-int64(costAt(perSecond))) }

func (b *tokenBucket) reset() { b.fullAt.Store(math.MinInt64 / 2) }

func costAt(perSecond int) time.Duration { return time.Second / time.Duration(perSecond) }
