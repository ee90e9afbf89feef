package http2

import (
	"errors"
	"time"

	h2 "golang.org/x/net/http2"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
)

// Info implements protocol.Exchange.
func (st *stream) Info() protocol.Info {
	return protocol.Info{Kind: protocol.HTTP, Destination: st.session.home.address}
}

// Hold implements protocol.Exchange.
func (st *stream) Hold(release func()) { release() }

// Send implements protocol.Exchange.
func (st *stream) Send(a protocol.Attempt) {
	st.session.mu.Lock()
	defer st.session.unlock()
	switch {
	case st.committed():
	case !st.sent():
		if a.Retain {
			st.retain()
		}
		st.send(a)
	case st.replayable():
		st.renew()
		st.send(a)
	case st.upload == uploadRejected:
		st.err = protocol.ErrBrokenRequest
	case st.callerLeft():
		st.err = protocol.ErrCallerLeft
	}
}

// Suspend implements protocol.Exchange.
func (st *stream) Suspend() protocol.Replay {
	st.session.mu.Lock()
	defer st.session.unlock()
	replay := protocol.Replay{Replayable: !st.committed() && (!st.sent() || st.replayable()), Untouched: st.untouched()}
	if replay.Replayable && st.sent() {
		st.pauseUpload()
	}
	if replay.Untouched && !st.committed() {
		st.withdraw()
	}
	return replay
}

// Await implements protocol.Exchange.
func (st *stream) Await(limit time.Duration, watcher protocol.UploadWatcher) (protocol.Outcome, error) {
	st.session.mu.Lock()
	defer st.session.unlock()
	status, err := st.awaitHead(limit, watcher)
	return protocol.Outcome{Status: status, Waited: st.waited()}, err
}

func (st *stream) awaitHead(limit time.Duration, watcher protocol.UploadWatcher) (protocol.Status, error) {
	st.clock.watched = watcher != nil
	st.proceed()
	for !st.answered() && !st.hasEnded() {
		if st.caller == callerGone {
			st.markCallerGoneReported()
			return protocol.Status{}, protocol.ErrCallerLeft
		}
		left := limit - st.waited()
		if left <= 0 {
			return protocol.Status{}, protocol.ErrPending
		}
		if watcher != nil {
			watcher.Uploading(!st.clock.running)
		}
		if limit == protocol.Forever {
			st.worker.wait()
		} else {
			st.waitOnClock(left)
		}
	}
	// What the upstream did after its head is for Relay to report. What the caller did is known now.
	if !st.answered() || errors.Is(st.err, protocol.ErrCallerLeft) || errors.Is(st.err, protocol.ErrBrokenRequest) {
		return protocol.Status{}, st.err
	}
	return st.head, nil
}

// Relay implements protocol.Exchange. It returns when the upstream is done: the client takes the rest at its own pace.
func (st *stream) Relay(delivery protocol.Delivery) (protocol.Outcome, error) {
	st.session.mu.Lock()
	defer st.session.unlock()
	if delivery.CopyOnly {
		return protocol.Outcome{}, st.collect(delivery.Copy, delivery.Limit)
	}
	if head := st.responseHead(); head != nil {
		for _, field := range delivery.ExtraHeaders {
			head.addOwn(field)
		}
	}
	if delivery.Copy != nil {
		st.relayAndCopy(delivery.Copy)
	} else {
		st.relay()
	}
	return protocol.Outcome{Status: st.status, Waited: st.clock.silence}, st.err
}

func (st *stream) relay() {
	st.setOutlive(false)
	if st.callerLeft() {
		st.abandon(h2.ErrCodeCancel)
	}
	st.startRelaying()
	for !st.hasEnded() {
		st.worker.wait()
	}
}

func (st *stream) startRelaying() {
	st.commit()
	st.client.pump()
}

// commit ends the handler's choice of an answer, and lets go of what was kept for another attempt.
func (st *stream) commit() {
	st.markCommitted()
	st.stopRetaining()
	st.proceed()
	if st.client.isClosed() {
		st.client.emptyOutbox()
	}
}

// Reply implements protocol.Exchange.
func (st *stream) Reply(answer protocol.Answer) {
	st.session.mu.Lock()
	defer st.session.unlock()
	switch {
	case st.committed():
		return
	case answer.Response != nil:
		st.respond(answer.Response)
	case st.resetByServer() && answer.Refusal.Reason == protocol.UpstreamUnreachable:
		// A server that reset the stream was reached, and its code means more to the client than a 502.
	default:
		st.reply(answer.Refusal)
	}
	st.commit()
}
