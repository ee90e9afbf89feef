package http2

import (
	"net/http"

	h2 "golang.org/x/net/http2"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

func (st *stream) onResponseBlock(b *block) {
	facts := readResponse(b)
	if b.tooLarge() || !st.session.canHold(b) || !st.fits(facts.status, b.endsStream) {
		b.release()
		st.rejectResponse()
		return
	}
	client := &st.client
	switch {
	case st.answered():
		client.out.trailers = client.hold(b)
		if st.tap.into != nil && !st.tap.only {
			st.tap.into.Release()
		}
	case facts.status < http.StatusOK:
		client.out.interim = append(client.out.interim, client.hold(b))
		st.request.expectsContinue = st.request.expectsContinue && facts.status != http.StatusContinue
	default:
		client.out.head = client.hold(b)
		st.onFinalHead(facts)
	}
	if b.endsStream {
		st.onResponseEnd(facts)
	}
	client.pump()
}

// fits is whether a block may come next. Its status is 0 if it has none, as trailers do.
func (st *stream) fits(status int, endsStream bool) bool {
	if st.answered() {
		return status == 0 && endsStream
	}
	return status >= http.StatusOK || status >= http.StatusContinue && !endsStream
}

func (st *stream) onFinalHead(facts responseFacts) {
	st.markAnswered()
	st.status.HTTP = facts.status
	if st.server.receivedEnd() {
		st.readGRPCStatus(facts)
	}
	st.head = st.status
	if !st.request.isHead && facts.status != http.StatusNoContent && facts.status != http.StatusNotModified {
		st.server.length = facts.length
	}
	st.server.noteActivity()
	st.updateClock()
	st.wakeHandler()
}

func (st *stream) onResponseData(data []byte, end bool) {
	if !st.answered() {
		st.server.peer.repay(len(data))
		st.rejectResponse()
		return
	}
	st.server.noteActivity()
	if into := st.tap.into; into != nil && !into.Add(data) && st.swallowsBody() {
		st.wakeHandler()
	}
	if st.swallowsBody() {
		st.server.peer.repay(len(data))
	} else {
		st.client.holdData(data, end)
	}
	if end {
		st.onResponseEnd(responseFacts{})
	}
	st.client.pump()
}

// onResponseEnd judges a response by its last block. One of the wrong length is still passed on as it came.
func (st *stream) onResponseEnd(last responseFacts) {
	st.readGRPCStatus(last)
	switch server := &st.server; {
	case !server.breaksLength():
		st.conclude(nil)
	case server.received < server.length:
		st.conclude(protocol.ErrCut)
	default:
		st.conclude(protocol.ErrBrokenResponse)
	}
}

func (st *stream) readGRPCStatus(last responseFacts) {
	switch {
	case !st.request.isGRPC:
	case last.hasGRPC:
		st.status.GRPC, st.status.HasGRPC = last.grpc, true
	case st.status.HTTP == http.StatusOK:
		st.status.GRPC, st.status.HasGRPC = spec.GRPCUnknown, true
	}
}

func (st *stream) onServerReset(code h2.ErrCode) {
	refused := code == h2.ErrCodeRefusedStream && !st.answered()
	if refused {
		st.conclude(protocol.ErrNotTaken)
	}
	if code == h2.ErrCodeRefusedStream && st.touchedBefore {
		st.loseServer(protocol.ErrCut) // That code would tell the client that no server has acted on the call.
		return
	}
	st.conclude(protocol.ErrCut)
	st.markResetByServer(refused)
	st.server.close()
	st.client.resetWhenSent(code)
}

// notTaken ends a call that no server has begun, in the way that lets the client send it again.
func (st *stream) notTaken() { st.onServerReset(h2.ErrCodeRefusedStream) }

func (st *stream) rejectResponse() {
	st.conclude(protocol.ErrBrokenResponse)
	st.server.reset(h2.ErrCodeProtocol)
	st.client.resetWhenSent(h2.ErrCodeProtocol)
}

// loseServer ends a call whose upstream connection failed, or was never made.
func (st *stream) loseServer(err error) {
	st.conclude(err)
	st.server.close()
	client := &st.client
	switch {
	case client.out.ended:
		client.resetWhenSent(h2.ErrCodeNo)
	case st.request.isGRPC && !client.isClosed():
		// gRPC reports a lost connection as UNAVAILABLE, which callers retry. No RST_STREAM code says that safely.
		st.endWithUnavailable(err)
		client.resetWhenSent(h2.ErrCodeNo)
	default:
		client.resetWhenSent(h2.ErrCodeInternal)
	}
}
