package overload

import (
	"math"
	"sync/atomic"
	"time"
)

const (
	unlimited = math.MaxInt64
	// minCeiling is the lowest ceiling. Some calls always pass, so that a server that has recovered can show it.
	minCeiling = 2
	// A cut aims at this share of the target latency, so that the mean stays under the target as the ceiling creeps back up.
	headroom = 0.9
	// liftAfter is how long a ceiling stays after it last refused a call.
	liftAfter = 3 * time.Second
)

// ceiling bounds the calls that wait on the server. Only refuses may be called without the controller's lock.
type ceiling struct {
	limit     atomic.Int64
	reached   atomic.Bool
	unusedFor time.Duration
}

func (c *ceiling) refuses(waiting int64) bool {
	if waiting < c.limit.Load() {
		return false
	}
	c.reached.Store(true)
	return true
}

func (c *ceiling) lift()           { c.limit.Store(unlimited) }
func (c *ceiling) lowered() bool   { return c.limit.Load() != unlimited }
func (c *ceiling) atMinimum() bool { return c.limit.Load() == minCeiling }

// adjust moves the ceiling towards the number of waiting calls at which each takes target. That number comes from the
// server's throughput, which a backlog does not change, so the ceiling is not cut again and again while one is worked off.
func (c *ceiling) adjust(r round, target time.Duration, overloaded bool) {
	limit, reached := c.limit.Load(), c.reached.Swap(false)
	fitting := int64(headroom * r.servedIn(target))
	switch {
	case overloaded && r.hasEnoughCalls():
		c.unusedFor = 0
		c.limit.Store(max(minCeiling, min(limit, fitting)))
	case limit == unlimited:
	case !reached:
		c.unusedFor += r.Length
		if c.unusedFor >= liftAfter {
			c.lift()
		}
	default:
		c.unusedFor = 0
		if !overloaded && r.Served > 0 {
			c.limit.Store(max(limit+1+limit/20, fitting))
		}
	}
}
