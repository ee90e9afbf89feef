package http2

import (
	"time"

	h2 "golang.org/x/net/http2"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
)

// Wait implements protocol.Exchange.
func (c *call) Wait(ready <-chan struct{}, limit time.Duration) error {
	gone := c.callerGoneChannel()
	if gone == nil {
		return protocol.ErrCallerLeft
	}
	select {
	case <-ready:
		return nil
	default:
	}
	untilDeadline := protocol.Forever
	if c.deadline != 0 {
		untilDeadline = c.deadline - c.session.now()
	}
	timer := time.NewTimer(min(limit, untilDeadline))
	defer timer.Stop()
	select {
	case <-ready:
		return nil
	case <-gone:
	case <-timer.C:
		if limit < untilDeadline {
			return protocol.ErrPending
		}
		c.expireDeadline()
	}
	return protocol.ErrCallerLeft
}

// callerGoneChannel returns a channel that is closed when the caller leaves, or nil if it has.
func (c *call) callerGoneChannel() <-chan struct{} {
	c.session.mu.Lock()
	defer c.session.unlock()
	if c.callerLeft() {
		return nil
	}
	if c.callerGoneSignal == nil {
		c.callerGoneSignal = make(chan struct{})
	}
	return c.callerGoneSignal
}

// expireDeadline ends a call whose gRPC deadline has passed, as a server would.
func (c *call) expireDeadline() {
	c.session.mu.Lock()
	defer c.session.unlock()
	if !c.client.isClosed() {
		c.session.client.writeReset(c.client.id, h2.ErrCodeCancel)
		c.onCallerLeft(h2.ErrCodeCancel)
	}
}

// onCallerLeft ends a call that the client reset, or whose connection has gone.
func (c *call) onCallerLeft(code h2.ErrCode) {
	c.markCallerGone()
	// Other callers may be waiting on this request's response. Whether they are is not known until it is sent.
	mayBeShared := c.options.Outlive || !c.sent()
	if mayBeShared && c.handlerRunning() && c.client.receivedEnd() {
		c.client.close()
		c.server.refillWindow()
		c.wakeHandler()
		return
	}
	c.endAttempt(protocol.ErrCallerLeft)
	c.client.close()
	c.server.reset(code)
}

func (c *call) setOutlive(outlive bool) {
	c.options.Outlive = outlive
	c.updateOrphanCount()
}

// updateOrphanCount keeps session.orphans true of this call. A handler that works on for other callers is not an orphan:
// it may take long, and must not stop the client from being read.
func (c *call) updateOrphanCount() {
	s := c.session
	orphan := c.handlerRunning() && c.client.isClosed() && !c.options.Outlive
	switch {
	case orphan == c.countedAsOrphan:
	case orphan:
		s.orphans++
	default:
		s.orphans--
		s.handlerEnded.Signal()
	}
	c.countedAsOrphan = orphan
}
