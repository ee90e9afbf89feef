package http2

import "github.com/fusebox-operator/fusebox/proxy/internal/protocol"

// retained is the upload so far, kept for another attempt.
type retained struct {
	data     protocol.Copy
	trailers *block
	ended    bool
}

// pause is what the client has sent since Suspend promised another attempt. Forwarding it could overflow
// the copy, and break that promise. It keeps its share of the connection window, which bounds it.
type pause struct {
	data     body
	trailers *block
}

func (st *stream) retain() {
	if st.upload != uploadStreamed || st.sent() || st.server.isClosed() {
		return
	}
	o := &st.server.out
	st.markRetained()
	st.retained = retained{data: protocol.Copy{Max: protocol.MaxRetained}, ended: o.ended}
	if o.trailers != nil {
		st.retained.trailers = st.session.holdCopy(o.trailers)
	}
	if !o.body.copyTo(&st.retained.data) {
		st.stopRetaining()
	}
}

// pauseUpload holds back the rest of the upload, so that the call stays replayable until proceed.
func (st *stream) pauseUpload() {
	if st.pause == nil && !st.client.receivedEnd() {
		st.pause = &pause{}
	}
}

func (st *stream) replayable() bool {
	return st.upload == uploadRetained && (!st.callerLeft() || st.client.receivedEnd())
}

// replayUpload fills a new leg's outbox with what the attempts before it were given.
func (st *stream) replayUpload() {
	r, o := &st.retained, &st.server.out
	data, _ := r.data.Bytes()
	o.body.write(data)
	o.replayed, o.ended = len(data), r.ended
	if r.trailers != nil {
		o.trailers = st.session.holdCopy(r.trailers)
	}
}

func (st *stream) resumeUpload() {
	p := st.pause
	if p == nil {
		return
	}
	st.pause = nil
	for p.data.size > 0 {
		data := p.data.front()
		st.forwardData(data, false)
		p.data.drop(len(data))
	}
	if p.trailers != nil {
		st.session.heldHeaders -= p.trailers.size
		st.forwardTrailers(p.trailers)
	} else if st.client.receivedEnd() {
		st.forwardData(nil, true)
	}
	st.server.pump()
}

// wantsUpload is whether this attempt or a later one may still send it.
func (st *stream) wantsUpload() bool {
	return st.upload == uploadRetained || st.upload == uploadStreamed && !st.server.isClosed()
}

func (st *stream) onRequestData(data []byte, end bool) {
	st.request.expectsContinue = false
	if st.enforced && st.wantsUpload() && st.client.breaksLength() {
		st.rejectRequest(protocol.MalformedRequest, wrongLength)
	}
	if st.pause != nil {
		st.pause.data.write(data)
		return
	}
	st.forwardData(data, end)
	st.server.pump()
}

func (st *stream) forwardData(data []byte, end bool) {
	if r := &st.retained; st.upload == uploadRetained {
		if r.ended = end; !r.data.Add(data) {
			st.stopRetaining()
		}
	}
	if st.server.isClosed() {
		st.session.client.repay(len(data))
	} else {
		st.server.holdData(data, end)
	}
}

func (st *stream) onRequestTrailers(b *block) {
	switch {
	case !st.wantsUpload():
	case b.tooLarge() || !st.session.canHold(b):
		st.rejectRequest(protocol.HeadTooLarge, headTooLarge)
	case !b.endsStream:
		st.rejectRequest(protocol.MalformedRequest, "The request's trailers do not end its stream: send them with END_STREAM.")
	case st.enforced && st.client.breaksLength():
		st.rejectRequest(protocol.MalformedRequest, wrongLength)
	case st.pause != nil:
		st.session.heldHeaders += b.size
		st.pause.trailers = b
		return
	default:
		st.forwardTrailers(b)
		st.server.pump()
		return
	}
	b.release()
	st.client.closeIfDone()
}

func (st *stream) forwardTrailers(b *block) {
	if r := &st.retained; st.upload == uploadRetained {
		r.trailers, r.ended = st.session.holdCopy(b), true
	}
	if st.server.isClosed() {
		b.release()
	} else {
		st.server.out.trailers = st.server.hold(b)
	}
}
