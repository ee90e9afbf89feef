package http2

import "github.com/fusebox-operator/fusebox/proxy/internal/protocol"

// legState is a stream's state on one connection, as in RFC 9113, section 5.1. Only the transitions table changes it.
type legState uint8

const (
	legIdle legState = iota
	legOpen
	// legHalfClosedLocal has sent END_STREAM, and legHalfClosedRemote has received it.
	legHalfClosedLocal
	legHalfClosedRemote
	// legEnded has passed END_STREAM both ways. It is closed for the RFC, and is about to give up its slot.
	legEnded
	// legClosed received its peer's whole message, and legClosedEarly did not.
	legClosed
	legClosedEarly
	numLegStates
)

type legEvent uint8

const (
	eventOpen legEvent = iota
	eventSendEnd
	eventReceiveEnd
	// eventClose is RST_STREAM in either direction, the loss of the connection, or the release of an ended stream.
	eventClose
	numLegEvents
)

// transitions gives the state that follows each event. No event leads back to idle, so that zero marks an event with no effect.
var transitions = [numLegStates][numLegEvents]legState{
	legIdle:             {eventOpen: legOpen, eventClose: legClosedEarly},
	legOpen:             {eventSendEnd: legHalfClosedLocal, eventReceiveEnd: legHalfClosedRemote, eventClose: legClosedEarly},
	legHalfClosedLocal:  {eventReceiveEnd: legEnded, eventClose: legClosedEarly},
	legHalfClosedRemote: {eventSendEnd: legEnded, eventClose: legClosed},
	legEnded:            {eventClose: legClosed},
}

func (l *leg) transition(event legEvent) {
	if next := transitions[l.state][event]; next != legIdle {
		l.state = next
	}
}

func (l *leg) isClosed() bool { return l.state == legClosed || l.state == legClosedEarly }

// isActive reports whether the stream holds a slot on its connection.
func (l *leg) isActive() bool { return l.state != legIdle && !l.isClosed() }

// canSend reports whether the stream is open and has not sent END_STREAM.
func (l *leg) canSend() bool { return l.state == legOpen || l.state == legHalfClosedRemote }

// canReceive reports whether the stream is open and has not received END_STREAM.
func (l *leg) canReceive() bool { return l.state == legOpen || l.state == legHalfClosedLocal }

// receivedEnd reports whether the peer's whole message arrived, which stays true once the stream has closed.
func (l *leg) receivedEnd() bool {
	return l.state == legHalfClosedRemote || l.state == legEnded || l.state == legClosed
}

// handlerState is how far a call's handler has got: none, deciding, committed (which it may skip), and none again.
type handlerState uint8

const (
	// handlerNone is a call that has no handler, or whose handler has returned.
	handlerNone handlerState = iota
	// handlerDeciding may still replace the attempt or its response.
	handlerDeciding
	// handlerCommitted has chosen the answer, and has yet to return.
	handlerCommitted
)

func (st *stream) markHandlerStarted() { st.handlerState = handlerDeciding }

func (st *stream) markCommitted() {
	if st.handlerState == handlerDeciding {
		st.handlerState = handlerCommitted
	}
}

func (st *stream) markHandlerReturned() { st.handlerState = handlerNone }

func (st *stream) handlerRunning() bool { return st.handlerState != handlerNone }

func (st *stream) committed() bool { return st.handlerState != handlerDeciding }

// callerState is whether the client still wants the answer.
type callerState uint8

const (
	callerWaiting callerState = iota
	// callerGone has reset its stream, lost its connection or run out of its gRPC deadline.
	callerGone
	// callerGoneReported is callerGone once Await has said so. Each attempt reports it once.
	callerGoneReported
)

func (st *stream) markCallerGone() {
	if st.caller != callerWaiting {
		return
	}
	st.caller = callerGone
	if st.leaving != nil {
		close(st.leaving)
	}
}

func (st *stream) markCallerGoneReported() { st.caller = callerGoneReported }

func (st *stream) callerLeft() bool { return st.caller != callerWaiting }

// uploadState is what is done with the request's body and trailers.
type uploadState uint8

const (
	// uploadStreamed is forwarded, and not kept.
	uploadStreamed uploadState = iota
	// uploadRetained is also copied, for another attempt. It becomes uploadStreamed when the copy is given up.
	uploadRetained
	// uploadRejected is a request that was not valid, and that the relay has answered itself. It is final.
	uploadRejected
)

func (st *stream) markRetained() { st.upload = uploadRetained }

// stopRetaining gives up the copy of the upload, if there is one.
func (st *stream) stopRetaining() {
	if st.upload == uploadRetained {
		st.upload = uploadStreamed
		st.retained.data.Release()
		st.session.dropBlock(&st.retained.trailers)
	}
}

func (st *stream) markRejected() {
	st.stopRetaining()
	st.upload = uploadRejected
}

// attemptPhase is how far an attempt has got: unsent, sent and answered. It may be withdrawn between the last two.
type attemptPhase uint8

const (
	attemptUnsent attemptPhase = iota
	// attemptSent is waiting for a connection, a stream slot or the final response's head.
	attemptSent
	// attemptWithdrawn has been taken out of its wait queue by Suspend, so that no server sees the call.
	attemptWithdrawn
	// attemptAnswered has the final response's head.
	attemptAnswered
)

func (a *attempt) markSent() { a.phase = attemptSent }

func (a *attempt) markWithdrawn() { a.phase = attemptWithdrawn }

func (a *attempt) markAnswered() { a.phase = attemptAnswered }

func (a *attempt) sent() bool { return a.phase != attemptUnsent }

func (a *attempt) answered() bool { return a.phase == attemptAnswered }

// attemptEnd is whether an attempt is over, and how. An attempt can end in any phase.
type attemptEnd uint8

const (
	notEnded attemptEnd = iota
	// ended has its outcome in attempt.err, which is nil for a whole response.
	ended
	// endedByReset is ended, with the server's own RST_STREAM waiting to be passed to the client.
	endedByReset
	// endedByRefusal is endedByReset with REFUSED_STREAM before any response, which promises that the server did nothing.
	endedByRefusal
)

// markEnded also forgets a server's reset, for a handler that has dropped the response.
func (a *attempt) markEnded() { a.end = ended }

func (a *attempt) markResetByServer(refused bool) {
	a.end = endedByReset
	if refused {
		a.end = endedByRefusal
	}
}

func (a *attempt) hasEnded() bool { return a.end != notEnded }

func (a *attempt) resetByServer() bool { return a.end == endedByReset || a.end == endedByRefusal }

// clearAttempt returns the attempt and the server's stream to their first states.
func (st *stream) clearAttempt() {
	st.attempt = attempt{}
	st.server = leg{stream: st, other: &st.client, length: unknownLength}
	if st.caller == callerGoneReported {
		st.caller = callerGone
	}
}

// detach cuts a running handler's call off from its aborted session. The handler finds a call whose caller has left,
// and which has waited no time on its upstream, so it returns its permits and holds nothing against the target.
func (st *stream) detach() {
	st.markCallerGone()
	st.markCommitted()
	st.retained.data.Release()
	st.upload, st.retained, st.pause = uploadStreamed, retained{}, nil
	st.client = leg{stream: st, other: &st.server, state: legClosedEarly}
	st.server = leg{stream: st, other: &st.client, state: legClosedEarly}
	st.attempt = attempt{phase: attemptSent, end: ended, err: protocol.ErrCallerLeft}
	st.touchedBefore = true
}
