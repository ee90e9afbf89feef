package http2

import (
	"time"

	h2 "golang.org/x/net/http2"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
)

// Wait implements protocol.Exchange.
func (st *stream) Wait(ready <-chan struct{}, limit time.Duration) error {
	leaving := st.watchCaller()
	if leaving == nil {
		return protocol.ErrCallerLeft
	}
	select {
	case <-ready:
		return nil
	default:
	}
	patience := protocol.Forever
	if st.deadline != 0 {
		patience = st.deadline - st.session.now()
	}
	timer := time.NewTimer(min(limit, patience))
	defer timer.Stop()
	select {
	case <-ready:
		return nil
	case <-leaving:
	case <-timer.C:
		if limit < patience {
			return protocol.ErrPending
		}
		st.expire()
	}
	return protocol.ErrCallerLeft
}

// watchCaller returns a channel that is closed when the caller leaves, or nil if it has.
func (st *stream) watchCaller() <-chan struct{} {
	st.session.mu.Lock()
	defer st.session.unlock()
	if st.callerLeft() {
		return nil
	}
	if st.leaving == nil {
		st.leaving = make(chan struct{})
	}
	return st.leaving
}

// expire ends a call whose gRPC deadline has passed, as a server would.
func (st *stream) expire() {
	st.session.mu.Lock()
	defer st.session.unlock()
	if !st.client.isClosed() {
		st.session.client.writeReset(st.client.id, h2.ErrCodeCancel)
		st.onCallerLeft(h2.ErrCodeCancel)
	}
}

// onCallerLeft ends a call that the client reset, or whose connection has gone.
func (st *stream) onCallerLeft(code h2.ErrCode) {
	st.markCallerGone()
	// A whole request may be wanted for other callers' sake, which is not known until it is sent.
	if st.handlerRunning() && st.client.receivedEnd() && (st.way.Outlive || !st.sent()) {
		st.client.close()
		st.server.grant()
		st.wakeHandler()
		return
	}
	st.conclude(protocol.ErrCallerLeft)
	st.client.close()
	st.server.reset(code)
}

func (st *stream) setOutlive(outlive bool) {
	st.way.Outlive = outlive
	st.countOrphan()
}

// countOrphan leaves out a handler that works on for others: it may take long, and must not stop the client being read.
func (st *stream) countOrphan() {
	s := st.session
	orphan := st.handlerRunning() && st.client.isClosed() && !st.way.Outlive
	switch {
	case orphan == st.countedAsOrphan:
	case orphan:
		s.orphans++
	default:
		s.orphans--
		s.handlerEnded.Signal()
	}
	st.countedAsOrphan = orphan
}
