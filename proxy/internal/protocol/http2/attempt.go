package http2

import (
	"slices"

	h2 "golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
)

// attempt is the part of a stream that each Send begins again, along with the server's leg.
type attempt struct {
	phase attemptPhase
	end   attemptEnd
	way   protocol.Attempt
	// upstream is where the server's leg is open, or waits for a slot.
	upstream *upstream
	clock    waitClock

	// head is the final response's status, once answered, and status is the same as the trailers left it.
	head, status protocol.Status
	err          error
}

// send starts an attempt on the server's leg, unless that has had one.
func (st *stream) send(a protocol.Attempt) {
	if st.sent() || st.server.isClosed() {
		return
	}
	st.markSent()
	st.way = a
	if st.callerLeft() && !a.Outlive {
		st.abandon(h2.ErrCodeCancel)
		return
	}
	st.countOrphan()
	st.server.out.head = st.takeHead()
	if a.Target != nil {
		st.server.out.head.retarget(a.Target)
	}
	st.resumeUpload()
	st.session.place(st)
	st.updateClock()
}

// takeHead gives up the request's head, or a copy while the handler may read it or send it again.
func (st *stream) takeHead() *block {
	head := st.requestHead
	if st.handlerRunning() {
		return st.session.holdCopy(head)
	}
	st.requestHead = nil
	return head
}

func (b *block) retarget(target []byte) {
	b.fields = slices.DeleteFunc(b.fields, func(f hpack.HeaderField) bool { return f.Name == "accept-encoding" })
	b.replace(":path", string(target))
}

// renew drops an attempt and what it has answered, and readies the server's leg for another.
func (st *stream) renew() {
	st.touchedBefore = !st.untouched()
	st.server.reset(h2.ErrCodeCancel)
	st.client.emptyOutbox()
	if st.client.isClosed() {
		st.session.streams++ // It was counted out when both its legs had closed.
	}
	st.clearAttempt()
	st.replayUpload()
}

// withdraw holds back an attempt that is yet to be sent, so that the call stays untouched until proceed.
func (st *stream) withdraw() {
	if st.server.line != nil {
		st.markWithdrawn()
		st.server.leaveLine()
	}
}

func (st *stream) untouched() bool {
	reached := st.server.sentHead && st.end != endedByRefusal
	return !reached && !st.touchedBefore
}

// proceed lets the attempt go on, if Suspend has held it still.
func (st *stream) proceed() {
	st.resumeUpload()
	if st.phase == attemptWithdrawn && !st.server.isClosed() {
		before := st.upstream
		st.markSent()
		st.upstream = nil
		st.session.place(st)
		if before != nil {
			before.advance()
		}
	}
}

// abandon drops the attempt of a caller who has left.
func (st *stream) abandon(code h2.ErrCode) {
	st.conclude(protocol.ErrCallerLeft)
	st.server.reset(code)
}

// conclude records the attempt's outcome. Only the first counts.
func (st *stream) conclude(err error) {
	if st.hasEnded() {
		return
	}
	failed := err != nil || st.status.GRPC != 0
	if failed && st.deadline != 0 && st.session.now() >= st.deadline-deadlineSlack(st.request.timeout) {
		// The server may notice the caller's deadline before the caller does.
		err = protocol.ErrCallerLeft
	}
	st.markEnded()
	st.err = err
	st.updateClock()
	st.noteSilence()
	st.wakeHandler()
}
