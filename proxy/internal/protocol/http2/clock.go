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
	silence time.Duration
}

// waitsOnUpstream is whether the next move is the server's.
func (st *stream) waitsOnUpstream() bool {
	if !st.handlerRunning() || !st.sent() || st.answered() || st.hasEnded() {
		return false
	}
	l := &st.server
	return l.peer == nil || l.out.ended || l.out.body.size > 0 || l.sendWindow <= 0 || st.request.expectsContinue
}

func (st *stream) updateClock() {
	c := &st.clock
	if st.waitsOnUpstream() == c.running {
		return
	}
	now := st.session.now()
	if c.running {
		c.total += now - c.since
	}
	if c.watched && !st.answered() || c.wakeOnStart && !c.running {
		st.wakeHandler()
	}
	c.running, c.since = !c.running, now
}

func (st *stream) waited() time.Duration {
	if c := &st.clock; c.running {
		return c.total + st.session.now() - c.since
	}
	return st.clock.total
}

// waitOnClock waits for a change, or until the clock may have run for d more.
func (st *stream) waitOnClock(d time.Duration) {
	if st.clock.running {
		st.worker.waitAtMost(d)
		return
	}
	st.clock.wakeOnStart = true
	st.worker.wait()
	st.clock.wakeOnStart = false
}

// noteSilence blames the server for a stalled body only if it was free to send.
func (st *stream) noteSilence() {
	l := &st.server
	if l.length != unknownLength && !l.receivedEnd() && l.receiveWindow > 0 && st.client.out.body.size == 0 {
		st.clock.silence = st.session.now() - l.heard
	}
}
