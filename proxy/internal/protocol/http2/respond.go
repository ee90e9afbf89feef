package http2

import (
	"encoding/binary"
	"net/http"
	"strconv"

	h2 "golang.org/x/net/http2"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// respond drops the attempt and whatever it has answered, and gives r in its place.
func (st *stream) respond(r *protocol.Response) {
	if !st.dropAnswer() {
		return
	}
	if st.request.isGRPC {
		st.client.holdGRPCResponse(r)
	} else {
		st.client.holdHTTPResponse(r, st.request.isHead)
	}
	st.client.resetWhenSent(h2.ErrCodeNo)
}

func (l *leg) holdHTTPResponse(r *protocol.Response, isHead bool) {
	content, length := r.Body, int64(len(r.Body))
	switch {
	case r.Status == http.StatusNoContent || r.Status == http.StatusNotModified:
		content, length = nil, unknownLength
	case isHead:
		content, length = nil, r.Length
	}
	head := newBlock(len(content) == 0)
	head.add(":status", strconv.Itoa(r.Status))
	for _, f := range r.Fields {
		head.addOwn(f)
	}
	if length != unknownLength {
		head.add("content-length", strconv.FormatInt(length, 10))
	}
	l.out.head = l.hold(head)
	l.borrow(content)
	l.out.ended = true
}

func (l *leg) holdGRPCResponse(r *protocol.Response) {
	head := newBlock(r.Code != spec.GRPCOK)
	head.addGRPCHead()
	for _, f := range r.Fields {
		if !f.Is("content-type") && !f.Is("grpc-status") {
			head.addOwn(f)
		}
	}
	if head.endsStream {
		head.add("grpc-status", strconv.Itoa(int(r.Code)))
		l.out.head = l.hold(head)
		return
	}
	l.out.head = l.hold(head)

	var prefix [5]byte // The first byte says that the message is not compressed.
	binary.BigEndian.PutUint32(prefix[1:], uint32(len(r.Body)))
	l.out.body.write(prefix[:])
	l.borrow(r.Body)

	trailers := newBlock(true)
	trailers.add("grpc-status", "0")
	l.out.trailers = l.hold(trailers)
}
