package http2

import "github.com/fusebox-operator/fusebox/proxy/internal/protocol"

// streamState is a stream's state on one connection, as in RFC 9113, section 5.1. Only the transitions table changes it.
type streamState uint8

const (
	streamIdle streamState = iota
	streamOpen
	// streamHalfClosedLocal has sent END_STREAM, and streamHalfClosedRemote has received it.
	streamHalfClosedLocal
	streamHalfClosedRemote
	// streamEnded has passed END_STREAM both ways. It is closed for the RFC, and is about to give up its slot.
	streamEnded
	// streamClosed received its peer's whole message, and streamClosedEarly did not.
	streamClosed
	streamClosedEarly
	numStreamStates
)

type streamEvent uint8

const (
	eventOpen streamEvent = iota
	eventSendEnd
	eventReceiveEnd
	// eventClose is RST_STREAM in either direction, the loss of the connection, or the release of an ended stream.
	eventClose
	numStreamEvents
)

// transitions gives the state that follows each event. No event leads back to idle, so a zero marks an event that has no effect.
var transitions = [numStreamStates][numStreamEvents]streamState{
	streamIdle:             {eventOpen: streamOpen, eventClose: streamClosedEarly},
	streamOpen:             {eventSendEnd: streamHalfClosedLocal, eventReceiveEnd: streamHalfClosedRemote, eventClose: streamClosedEarly},
	streamHalfClosedLocal:  {eventReceiveEnd: streamEnded, eventClose: streamClosedEarly},
	streamHalfClosedRemote: {eventSendEnd: streamEnded, eventClose: streamClosed},
	streamEnded:            {eventClose: streamClosed},
}

func (st *stream) transition(event streamEvent) {
	if next := transitions[st.state][event]; next != streamIdle {
		st.state = next
	}
}

func (st *stream) isClosed() bool { return st.state == streamClosed || st.state == streamClosedEarly }

// isActive reports whether the stream holds a slot on its connection.
func (st *stream) isActive() bool { return st.state != streamIdle && !st.isClosed() }

// canSend reports whether the stream is open and has not sent END_STREAM.
func (st *stream) canSend() bool { return st.state == streamOpen || st.state == streamHalfClosedRemote }

// canReceive reports whether the stream is open and has not received END_STREAM.
func (st *stream) canReceive() bool {
	return st.state == streamOpen || st.state == streamHalfClosedLocal
}

// receivedEnd reports whether the peer's whole message arrived, which stays true once the stream has closed.
func (st *stream) receivedEnd() bool {
	return st.state == streamHalfClosedRemote || st.state == streamEnded || st.state == streamClosed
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

func (c *call) markHandlerStarted() { c.handlerState = handlerDeciding }

func (c *call) markCommitted() {
	if c.handlerState == handlerDeciding {
		c.handlerState = handlerCommitted
	}
}

func (c *call) markHandlerReturned() { c.handlerState = handlerNone }

func (c *call) handlerRunning() bool { return c.handlerState != handlerNone }

func (c *call) committed() bool { return c.handlerState != handlerDeciding }

// callerState is whether the client still wants the answer.
type callerState uint8

const (
	callerWaiting callerState = iota
	// callerGone has reset its stream, lost its connection or run out of its gRPC deadline.
	callerGone
	// callerGoneReported is callerGone once Await has said so. Each attempt reports it once.
	callerGoneReported
)

func (c *call) markCallerGone() {
	if c.caller != callerWaiting {
		return
	}
	c.caller = callerGone
	if c.callerGoneSignal != nil {
		close(c.callerGoneSignal)
	}
}

func (c *call) markCallerGoneReported() { c.caller = callerGoneReported }

func (c *call) callerLeft() bool { return c.caller != callerWaiting }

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

func (c *call) markRetained() { c.upload = uploadRetained }

// stopRetaining gives up the copy of the upload, if there is one.
func (c *call) stopRetaining() {
	if c.upload == uploadRetained {
		c.upload = uploadStreamed
		c.retained.data.Release()
		c.session.dropBlock(&c.retained.trailers)
	}
}

func (c *call) markRejected() {
	c.stopRetaining()
	c.upload = uploadRejected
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
func (c *call) clearAttempt() {
	c.attempt = attempt{}
	c.server = stream{call: c, other: &c.client, length: unknownLength}
	if c.caller == callerGoneReported {
		c.caller = callerGone
	}
}

// detach cuts a running handler's call off from its aborted session. The handler finds a call whose caller has left,
// and which has waited no time on its upstream, so it returns its permits and holds nothing against the target.
func (c *call) detach() {
	c.markCallerGone()
	c.markCommitted()
	c.retained.data.Release()
	c.upload, c.retained, c.paused = uploadStreamed, retainedUpload{}, nil
	c.client = stream{call: c, other: &c.server, state: streamClosedEarly}
	c.server = stream{call: c, other: &c.client, state: streamClosedEarly}
	c.attempt = attempt{phase: attemptSent, end: ended, err: protocol.ErrCallerLeft}
	c.touchedBefore = true
}
