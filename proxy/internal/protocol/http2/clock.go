package http2

import "time"

// waitClock measures how long a call has waited on its upstream.
type waitClock struct {
	running bool
	// total is the time up to since, when the clock last started.
	total, since time.Duration
	// wakeOnStart is a handler that waits for a limit, which cannot come while the clock is stopped.
	wakeOnStart bool
	// watched is a handler that is to hear of each start and stop.
	watched bool
	// silence is how long a body of known length had stood still at the outcome. Relay reports it.
	stalledFor time.Duration
}

// waitsOnUpstream is whether the next move is the server's.
func (c *call) waitsOnUpstream() bool {
	if !c.handlerRunning() || !c.sent() || c.answered() || c.hasEnded() {
		return false
	}
	st := &c.server
	return st.conn == nil || st.queue.ended || st.queue.body.size > 0 || st.sendWindow <= 0 || c.request.expectsContinue
}

func (c *call) updateClock() {
	clock := &c.clock
	if c.waitsOnUpstream() == clock.running {
		return
	}
	now := c.session.now()
	if clock.running {
		clock.total += now - clock.since
	}
	if clock.watched && !c.answered() || clock.wakeOnStart && !clock.running {
		c.wakeHandler()
	}
	clock.running, clock.since = !clock.running, now
}

func (c *call) waited() time.Duration {
	if clock := &c.clock; clock.running {
		return clock.total + c.session.now() - clock.since
	}
	return c.clock.total
}

// waitOnClock waits for a change, or until the clock may have run for d more.
func (c *call) waitOnClock(d time.Duration) {
	if c.clock.running {
		c.worker.waitAtMost(d)
		return
	}
	c.clock.wakeOnStart = true
	c.worker.wait()
	c.clock.wakeOnStart = false
}

// recordStall blames the server for a stalled body only if it was free to send.
func (c *call) recordStall() {
	st := &c.server
	if st.length != unknownLength && !st.receivedEnd() && st.receiveWindow > 0 && c.client.queue.body.size == 0 {
		c.clock.stalledFor = c.session.now() - st.lastActivity
	}
}
