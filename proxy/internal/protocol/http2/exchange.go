package http2

import (
	"errors"
	"net/netip"
	"time"

	h2 "golang.org/x/net/http2"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
)

// Kind implements protocol.Exchange.
func (st *stream) Kind() protocol.Kind { return protocol.HTTP }

// Destination implements protocol.Exchange.
func (st *stream) Destination() netip.AddrPort { return st.session.home.address }

// Send implements protocol.Exchange.
func (st *stream) Send(a protocol.Attempt) {
	st.session.mu.Lock()
	defer st.session.mu.Unlock()
	switch {
	case !st.sent:
		st.send(a)
	case st.replayable():
		st.renew()
		st.send(a)
	case st.rejected:
		st.err = protocol.ErrBrokenRequest
	case st.left:
		st.err = protocol.ErrCallerLeft
	}
}

// Await implements protocol.Exchange.
func (st *stream) Await(limit time.Duration) (protocol.Status, error) {
	return st.AwaitWatched(limit, nil)
}

// AwaitWatched implements protocol.Uploader.
func (st *stream) AwaitWatched(limit time.Duration, watcher protocol.UploadWatcher) (protocol.Status, error) {
	st.session.mu.Lock()
	defer st.session.mu.Unlock()
	st.clock.watched = watcher != nil
	st.proceed()
	for !st.answered && !st.concluded {
		if st.left && !st.leavingReported {
			st.leavingReported = true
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
	if !st.answered || errors.Is(st.err, protocol.ErrCallerLeft) || errors.Is(st.err, protocol.ErrBrokenRequest) {
		return protocol.Status{}, st.err
	}
	return st.head, nil
}

// Relay implements protocol.Exchange. It returns when the upstream is done: the client takes the rest at its own pace.
func (st *stream) Relay(marks []protocol.Field) (protocol.Status, error) {
	st.session.mu.Lock()
	defer st.session.mu.Unlock()
	if head := st.responseHead(); head != nil {
		for _, mark := range marks {
			head.addOwn(mark)
		}
	}
	st.setOutlive(false)
	if st.left {
		st.abandon(h2.ErrCodeCancel)
	}
	st.startRelaying()
	for !st.concluded {
		st.worker.wait()
	}
	return st.status, st.err
}

func (st *stream) startRelaying() {
	st.commit()
	st.clock.relayed = true
	st.client.pump()
}

// commit ends the handler's choice of an answer, and lets go of what was kept for another attempt.
func (st *stream) commit() {
	st.committed = true
	st.stopRetaining()
	st.proceed()
	if st.client.closed {
		st.client.emptyOutbox()
	}
}

// Reply implements protocol.Exchange.
func (st *stream) Reply(r protocol.Refusal) {
	st.session.mu.Lock()
	defer st.session.mu.Unlock()
	if st.committed {
		return
	}
	// A server that reset the stream was reached, and its code means more to the client than a 502.
	if !st.resetByServer || r.Reason != protocol.UpstreamUnreachable {
		st.reply(r)
	}
	st.commit()
}

// Respond implements protocol.Exchange.
func (st *stream) Respond(r *protocol.Response) {
	st.session.mu.Lock()
	defer st.session.mu.Unlock()
	if !st.committed {
		st.respond(r)
		st.commit()
	}
}

// Waited implements protocol.Exchange.
func (st *stream) Waited() time.Duration {
	st.session.mu.Lock()
	defer st.session.mu.Unlock()
	if st.clock.relayed {
		return st.clock.silence
	}
	return st.waited()
}
