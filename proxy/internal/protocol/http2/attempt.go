package http2

import (
	"slices"

	h2 "golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
)

// attempt is the part of a stream that each Send begins again, along with the server's leg.
type attempt struct {
	sent bool
	way  protocol.Attempt
	// upstream is where the server's leg is open, or waits for a slot.
	upstream *upstream
	// withdrawn is an attempt that has been taken out of its line, so that the call stays untouched.
	withdrawn       bool
	leavingReported bool
	clock           waitClock

	// head is the final response's status, once answered, and status is the same as the trailers left it.
	answered     bool
	head, status protocol.Status
	// concluded is whether the outcome is known. If it is and err is nil, the response is whole.
	concluded bool
	err       error
	// resetByServer is whether the server gave its own RST_STREAM for an answer, and declined whether that said it did nothing.
	resetByServer, declined bool
}

// send starts an attempt on the server's leg, unless that has had one.
func (st *stream) send(a protocol.Attempt) {
	if st.sent || st.server.closed {
		return
	}
	st.sent, st.way = true, a
	if st.left && !a.Outlive {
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
	if st.serving {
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
	if st.client.closed {
		st.session.streams++ // It was counted out when both its legs had closed.
	}
	st.attempt = attempt{}
	st.server = leg{stream: st, other: &st.client, length: unknownLength}
	st.replayUpload()
}

// withdraw holds back an attempt that is yet to be sent, so that the call stays untouched until proceed.
func (st *stream) withdraw() {
	if st.server.line != nil {
		st.withdrawn = true
		st.server.leaveLine()
	}
}

func (st *stream) untouched() bool { return !st.touchedBefore && (!st.server.sentHead || st.declined) }

// proceed lets the attempt go on, if Suspend has held it still.
func (st *stream) proceed() {
	st.resumeUpload()
	if st.withdrawn && !st.server.closed {
		before := st.upstream
		st.withdrawn, st.upstream = false, nil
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
	if st.concluded {
		return
	}
	failed := err != nil || st.status.GRPC != 0
	if failed && st.deadline != 0 && st.session.now() >= st.deadline-deadlineSlack(st.request.timeout) {
		// The server may notice the caller's deadline before the caller does.
		err = protocol.ErrCallerLeft
	}
	st.concluded, st.err = true, err
	st.updateClock()
	st.noteSilence()
	st.wakeHandler()
}
