package http2

import (
	"slices"

	h2 "golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
)

// attempt is the part of a stream that each Send begins again, along with the server's leg.
type attempt struct {
	phase   attemptPhase
	end     attemptEnd
	options protocol.Attempt
	// upstream is where the server's leg is open, or waits for a slot.
	upstream *upstream
	clock    waitClock

	// head is the final response's status, once answered, and status is the same as the trailers left it.
	head, status protocol.Status
	err          error
}

// send starts an attempt on the server's leg, unless that has had one.
func (c *call) startAttempt(a protocol.Attempt) {
	if c.sent() || c.server.isClosed() {
		return
	}
	c.markSent()
	c.options = a
	if c.callerLeft() && !a.Outlive {
		c.abandon(h2.ErrCodeCancel)
		return
	}
	c.updateOrphanCount()
	c.server.queue.head = c.headForAttempt()
	if a.Target != nil {
		c.server.queue.head.retarget(a.Target)
	}
	c.resumeUpload()
	c.session.assign(c)
	c.updateClock()
}

// headForAttempt gives up the request's head, or a copy while the handler may read it or send it again.
func (c *call) headForAttempt() *headerBlock {
	head := c.requestHead
	if c.handlerRunning() {
		return c.session.copyBlock(head)
	}
	c.requestHead = nil
	return head
}

func (b *headerBlock) retarget(target []byte) {
	b.fields = slices.DeleteFunc(b.fields, func(f hpack.HeaderField) bool { return f.Name == "accept-encoding" })
	b.replace(":path", string(target))
}

// renew drops an attempt and what it has answered, and readies the server's leg for another.
func (c *call) prepareRetry() {
	c.touchedBefore = !c.untouched()
	c.server.reset(h2.ErrCodeCancel)
	c.client.clearQueue()
	if c.client.isClosed() {
		c.session.calls++ // It was counted out when both its legs had closed.
	}
	c.clearAttempt()
	c.replayUpload()
}

// withdraw holds back an attempt that is yet to be sent, so that the call stays untouched until proceed.
func (c *call) withdraw() {
	if c.server.waitingIn != nil {
		c.markWithdrawn()
		c.server.stopWaiting()
	}
}

func (c *call) untouched() bool {
	reached := c.server.sentHead && c.end != endedByRefusal
	return !reached && !c.touchedBefore
}

// proceed lets the attempt go on, if Suspend has held it still.
func (c *call) resume() {
	c.resumeUpload()
	if c.phase == attemptWithdrawn && !c.server.isClosed() {
		before := c.upstream
		c.markSent()
		c.upstream = nil
		c.session.assign(c)
		if before != nil {
			before.dispatch()
		}
	}
}

// abandon drops the attempt of a caller who has left.
func (c *call) abandon(code h2.ErrCode) {
	c.endAttempt(protocol.ErrCallerLeft)
	c.server.reset(code)
}

// conclude records the attempt's outcome. Only the first counts.
func (c *call) endAttempt(err error) {
	if c.hasEnded() {
		return
	}
	failed := err != nil || c.status.GRPC != 0
	if failed && c.deadline != 0 && c.session.now() >= c.deadline-deadlineSlack(c.request.timeout) {
		// The server may notice the caller's deadline before the caller does.
		err = protocol.ErrCallerLeft
	}
	c.markEnded()
	c.err = err
	c.updateClock()
	c.recordStall()
	c.wakeHandler()
}
