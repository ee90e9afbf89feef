package overload

import (
	"math"
	"sync/atomic"
	"time"
)

// pace is a token bucket, kept as the moment at which it will be full.
type pace struct{ fullAt atomic.Int64 }

// A whole second's calls at once would leave a queue that a server running near its limit never works off.
const burstDivisor, leastBurst = 10, 10

// take returns 0 if the call may go, and otherwise how long it is until one may.
func (p *pace) take(now time.Duration, perSecond int) time.Duration {
	cost := costAt(perSecond)
	room := cost * time.Duration(max(perSecond/burstDivisor, min(perSecond, leastBurst)))
	for {
		fullAt := p.fullAt.Load()
		next := max(now, time.Duration(fullAt)) + cost
		if wait := next - now - room; wait > 0 {
			return wait
		}
		if p.fullAt.CompareAndSwap(fullAt, int64(next)) {
			return 0
		}
	}
}

func (p *pace) giveBack(perSecond int) { p.fullAt.Add(-int64(costAt(perSecond))) }

func (p *pace) reset() { p.fullAt.Store(math.MinInt64 / 2) }

func costAt(perSecond int) time.Duration { return time.Second / time.Duration(perSecond) }
