package overload

import (
	"math"
	"sync/atomic"
	"time"
)

const (
	lifted = math.MaxInt64
	// floor is the lowest ceiling. Some calls always pass, so a server that has recovered is seen to have.
	floor = 2
	// A cut aims this far below the target, so that the mean stays under it as the ceiling creeps back up.
	aim = 0.9
	// calmFor is how long a ceiling outlasts its last use.
	calmFor = 3 * time.Second
)

// ceiling bounds the calls that wait on the server. Only refuses may be called without the governor's lock.
type ceiling struct {
	limit   atomic.Int64
	reached atomic.Bool
	calm    time.Duration
}

func (c *ceiling) refuses(waiting int64) bool {
	if waiting < c.limit.Load() {
		return false
	}
	c.reached.Store(true)
	return true
}

func (c *ceiling) lift()         { c.limit.Store(lifted) }
func (c *ceiling) lowered() bool { return c.limit.Load() != lifted }
func (c *ceiling) atFloor() bool { return c.limit.Load() == floor }

// follow moves the ceiling towards the number of calls at which each takes target. That comes from the
// server's throughput, which a backlog does not change, so working one off does not cut again and again.
func (c *ceiling) follow(r round, target time.Duration, overloaded bool) {
	limit, reached := c.limit.Load(), c.reached.Swap(false)
	fitting := int64(aim * r.answeredIn(target))
	switch {
	case overloaded && r.busy():
		c.calm = 0
		c.limit.Store(max(floor, min(limit, fitting)))
	case limit == lifted:
	case !reached:
		if c.calm += r.Length; c.calm >= calmFor {
			c.lift()
		}
	default:
		c.calm = 0
		if !overloaded && r.Served > 0 {
			c.limit.Store(max(limit+1+limit/20, fitting))
		}
	}
}
