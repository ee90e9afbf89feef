package http2

import (
	"time"

	h2 "golang.org/x/net/http2"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
)

// stream is one call. It implements protocol.Exchange.
type stream struct {
	session        *session
	client, server leg
	attempt
	// handler is nil for a call that no policy judges, and enforced is whether it may change the call.
	handler  protocol.Handler
	enforced bool
	request  requestFacts
	// deadline is when the caller's own gRPC deadline passes, or 0.
	deadline time.Duration
	// requestHead is here until the handler returns, or with no handler until it is sent.
	requestHead *block

	// state.go defines these, and makes every change to them.
	handlerState handlerState
	caller       callerState
	upload       uploadState

	// countedAsOrphan is whether session.orphans includes this call.
	countedAsOrphan bool
	// touchedBefore is whether a server may have acted on an earlier attempt.
	touchedBefore bool
	// worker is set while it runs the handler.
	worker *worker

	// These stay zero unless the handler asks for what needs them.
	copied   *requestCopy
	retained retained
	pause    *pause
	tap      tap
	leaving  chan struct{}
}

// accept starts the call that a request's head opens.
func (s *session) accept(id uint32, head *block) {
	st := &stream{session: s, request: readRequest(head)}
	st.client = leg{stream: st, other: &st.server, length: st.request.length}
	st.clearAttempt()
	st.client.open(s.client, id)
	if head.endsStream {
		st.client.transition(eventReceiveEnd)
	}
	st.requestHead = st.server.hold(head)
	s.streams++
	if timeout := st.request.timeout; timeout > 0 {
		st.deadline = s.now() + timeout
	}
	s.host = append(s.host[:0], st.request.host[:min(len(st.request.host), maxHost)]...)
	st.handler = s.router.Route(s.host)
	if st.enforced = st.handler != nil && !st.handler.Passive(); st.enforced && !s.enforcing {
		s.enforcing = true
		s.advertise()
	}

	fault := st.request.fault
	if fault == "" && st.client.breaksLength() {
		fault = wrongLength
	}
	switch {
	case head.tooLarge():
		st.rejectRequest(protocol.HeadTooLarge, headTooLarge)
	case fault != "" && st.enforced:
		st.rejectRequest(protocol.MalformedRequest, fault)
	case fault != "" || st.handler == nil:
		st.send(protocol.Attempt{})
	default:
		st.markHandlerStarted()
		s.handlers++
		s.start(st)
		return
	}
	s.dropBlock(&st.requestHead)
}

// run serves the call, and forwards what the handler leaves uncommitted.
func (st *stream) run(w *worker) {
	s := st.session
	st.worker = w
	s.unlocked(func() { st.handler.Serve(st) })
	st.markHandlerReturned()
	st.worker = nil
	if st.copied != nil {
		st.copied.release()
		st.copied = nil
	}
	if st.client.isClosed() {
		st.server.reset(h2.ErrCodeCancel)
	}
	st.commit()
	st.send(protocol.Attempt{})
	s.dropBlock(&st.requestHead)
	st.client.pump()
	st.countOrphan()
	if s.handlers--; s.handlers == 0 {
		s.handlerEnded.Signal()
	}
}

func (st *stream) wakeHandler() {
	if st.worker != nil {
		st.worker.wake()
	}
}

// holdsAnswer keeps back a response that the handler may yet replace, and the end of one that it has yet to count.
func (st *stream) holdsAnswer() bool {
	return st.handlerRunning() && (!st.committed() || st.client.out.ended || st.client.out.reset)
}

func (st *stream) onLegClosed(l *leg) {
	s := st.session
	// The handler may yet read a response that its caller has left behind.
	if l == &st.server || st.committed() {
		l.emptyOutbox()
	}
	if l.other.isClosed() {
		s.streams--
		s.finishIfDrained()
	}
	if l == &st.client {
		st.countOrphan()
	} else if st.upstream != nil {
		st.upstream.advance()
	}
}
