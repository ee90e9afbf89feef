package http2

import (
	"strconv"
	"strings"
	"time"

	h2 "golang.org/x/net/http2"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

const (
	headTooLarge = "The request's headers or trailers are over 64 KiB: send fewer or shorter ones."
	wrongLength  = "The request's body is not as long as its content-length says: correct one of them."
)

var (
	headerReason = strings.ToLower(protocol.HeaderReason)
	headerPolicy = strings.ToLower(protocol.HeaderPolicy)
	headerRule   = strings.ToLower(protocol.HeaderRule)
)

// rejectRequest answers a request that is not valid, or resets it if its response has begun.
func (st *stream) rejectRequest(reason protocol.Reason, detail string) {
	st.markRejected()
	st.conclude(protocol.ErrBrokenRequest)
	if st.client.sentHead {
		st.server.reset(h2.ErrCodeCancel)
		st.client.resetWhenSent(h2.ErrCodeProtocol)
		return
	}
	var policy string
	if st.enforced {
		policy = st.handler.Policy()
	}
	st.reply(protocol.Refusal{Message: protocol.NewMessage(reason, policy, "", detail)})
}

// dropAnswer drops the attempt and whatever it has answered, and reports whether the caller is there for another answer.
func (st *stream) dropAnswer() bool {
	st.conclude(nil)
	st.server.reset(h2.ErrCodeCancel)
	st.client.emptyOutbox()
	return !st.client.isClosed()
}

// reply refuses the call in the upstream's place.
func (st *stream) reply(r protocol.Refusal) {
	if !st.dropAnswer() {
		return
	}
	client := &st.client
	if st.request.isGRPC {
		client.out.head = client.hold(grpcRefusal(r))
	} else {
		client.out.head = client.hold(httpRefusal(r, st.request.isHead))
		if !st.request.isHead {
			client.out.body.write(r.Problem)
			client.out.ended = true
		}
	}
	// NO_ERROR asks a client that is still uploading to stop, and to keep the answer.
	client.resetWhenSent(h2.ErrCodeNo)
}

func grpcRefusal(r protocol.Refusal) *block {
	b := newBlock(true)
	b.addGRPCHead()
	b.addGRPCStatus(r.Reason.GRPC, r.Detail)
	if r.RetryAfter > 0 {
		b.add("grpc-retry-pushback-ms", strconv.FormatInt((r.RetryAfter+time.Millisecond-1).Milliseconds(), 10))
	}
	b.addMarks(r.Message)
	return b
}

func httpRefusal(r protocol.Refusal, endsStream bool) *block {
	b := newBlock(endsStream)
	b.add(":status", strconv.Itoa(r.Reason.HTTP))
	b.add("content-type", protocol.ProblemJSON)
	b.add("content-length", strconv.Itoa(len(r.Problem)))
	if r.RetryAfter > 0 {
		b.add("retry-after", strconv.FormatInt(r.RetryAfterSeconds(), 10))
	}
	b.addMarks(r.Message)
	return b
}

// endWithUnavailable ends a gRPC response, begun or not, with the status of a lost connection.
func (st *stream) endWithUnavailable(err error) {
	b, place := newBlock(true), &st.client.out.trailers
	if !st.answered() {
		b.addGRPCHead()
		place = &st.client.out.head
	}
	b.addGRPCStatus(spec.GRPCUnavailable, err.Error())
	*place = st.client.hold(b)
}

func (b *block) addGRPCHead() {
	b.add(":status", "200")
	b.add("content-type", grpcContentType)
}

func (b *block) addGRPCStatus(code spec.GRPCCode, message string) {
	b.add("grpc-status", strconv.Itoa(int(code)))
	b.add("grpc-message", encodeGRPCMessage(message))
}

// addMarks adds the headers that mark an answer as Fusebox's own.
func (b *block) addMarks(m *protocol.Message) {
	b.add(headerReason, m.Reason.Name)
	if m.Policy != "" {
		b.add(headerPolicy, m.Policy)
	}
	if m.Rule != "" {
		b.add(headerRule, string(m.Rule))
	}
}
