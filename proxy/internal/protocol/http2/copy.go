package http2

import (
	"time"

	h2 "golang.org/x/net/http2"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
)

// tap is where the response's body is copied, while Relay makes a copy.
type tap struct {
	into *protocol.Copy
	// only is whether the body goes nowhere else.
	only bool
}

// swallowsBody is whether the response's body is read for the copy alone, and so not at the client's pace.
func (st *stream) swallowsBody() bool {
	return st.tap.into != nil && (st.tap.only || st.client.isClosed())
}

// responseHead is the head that Await found. It is nil once that has been sent or replaced.
func (st *stream) responseHead() *block {
	if !st.answered() || st.upload == uploadRejected {
		return nil
	}
	return st.client.out.head
}

// Response implements protocol.Exchange.
func (st *stream) Response() *protocol.Response {
	st.session.mu.Lock()
	defer st.session.unlock()
	response := &protocol.Response{Status: st.head.HTTP, Code: st.head.GRPC, Length: unknownLength}
	head := st.responseHead()
	if head == nil || st.committed() {
		return response
	}
	fields := make([]protocol.Field, 0, len(head.fields))
	for _, f := range head.fields {
		// A field that HTTP/2 forbids could break the head of an HTTP/1 caller who is given this response.
		if !f.IsPseudo() && isValidField(f) {
			fields = append(fields, protocol.NewField(f.Name, f.Value))
		}
	}
	response.Fields, response.Length = protocol.EndToEnd(fields), readResponse(head).length
	return response
}

// startCopy takes the part of the body that came before the handler asked for it.
func (st *stream) startCopy(t tap) {
	st.tap = t
	if st.responseHead() == nil || st.server.length > int64(t.into.Max) {
		t.into.Release()
	}
	st.client.out.body.copyTo(t.into)
}

func (st *stream) copyIsWhole() bool {
	_, whole := st.tap.into.Bytes()
	return whole
}

// relayAndCopy forwards the response, and adds its body to into.
func (st *stream) relayAndCopy(into *protocol.Copy) {
	// A gRPC response has trailers even where they are its head.
	if st.client.out.trailers != nil || st.request.isGRPC {
		into.Release()
	}
	st.startCopy(tap{into: into})
	st.startRelaying()
	for !st.hasEnded() && !st.callerLeft() {
		st.worker.wait()
	}
	if !st.hasEnded() {
		st.awaitCopy(protocol.OutliveBodyFor)
		st.abandon(h2.ErrCodeCancel)
	}
	st.tap = tap{}
}

// awaitCopy waits until the response has ended, the copy is lost or limit has passed.
func (st *stream) awaitCopy(limit time.Duration) {
	s := st.session
	for start := s.now(); !st.hasEnded() && st.copyIsWhole(); {
		left := limit - (s.now() - start)
		if left <= 0 {
			return
		}
		st.worker.waitAtMost(left)
	}
}

// collect reads the body into into, and forwards none of the response.
func (st *stream) collect(into *protocol.Copy, limit time.Duration) error {
	st.setOutlive(true)
	st.proceed()
	st.startCopy(tap{into: into, only: true})
	if st.upload != uploadRejected {
		st.client.emptyOutbox()
	}
	st.server.grant()
	st.awaitCopy(limit)

	err := st.err
	switch {
	case err != nil:
	case !st.copyIsWhole():
		err = protocol.ErrTooLarge
	case !st.hasEnded():
		err = protocol.ErrPending
	}
	st.tap = tap{}
	if st.resetByServer() {
		st.markEnded()
	}
	if st.upload != uploadRejected && st.dropAnswer() {
		st.client.resetWhenSent(h2.ErrCodeInternal) // It is sent only if the handler gives no answer.
	}
	return err
}
