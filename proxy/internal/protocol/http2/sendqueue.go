package http2

import (
	h2 "golang.org/x/net/http2"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
)

// outbox is what waits to be sent on a leg, in the order of its fields.
type sendQueue struct {
	interim  []*headerBlock
	head     *headerBlock
	body     bodyBuffer
	trailers *headerBlock
	// ended is whether the message is all here.
	ended     bool
	reset     bool
	resetCode h2.ErrCode

	// creditor is the peer whose connection window the body uses up. It is nil for an answer of our own.
	source *connection
	// prepaid is how much of the body has had its window returned in advance.
	creditedEarly int
	// replayed is how much of the body an earlier attempt was given, and has returned the window for.
	replayed int
}

// hold counts a block that is about to wait in the leg's outbox.
func (st *stream) countBlock(b *headerBlock) *headerBlock {
	st.call.session.bufferedHeaders += b.size
	st.queue.ended = b.endsStream
	return b
}

func (s *session) copyBlock(b *headerBlock) *headerBlock {
	copied := newHeaderBlock(b.endsStream)
	copied.fields, copied.size = append(copied.fields, b.fields...), b.size
	s.bufferedHeaders += copied.size
	return copied
}

func (s *session) dropBlock(place **headerBlock) {
	if b := *place; b != nil {
		s.bufferedHeaders -= b.size
		b.release()
		*place = nil
	}
}

// queueData queues data that the other leg received.
func (st *stream) queueData(data []byte, end bool) {
	s, q := st.call.session, &st.queue
	q.source, q.ended = st.other.conn, end
	q.body.write(data)
	// Uploads that wait for a stream slot must not use up the window of those that could free one.
	if st.conn == nil && s.queuedUploads+len(data) <= maxQueuedUploads {
		s.countQueuedUploads(len(data))
		q.creditedEarly += len(data)
		q.source.returnWindow(len(data))
	}
}

// borrow queues a shared response's body without copying it.
func (st *stream) queueBorrowed(data []byte) {
	st.queue.body.borrow(data)
	st.call.session.lend(len(data))
}

func (s *session) lend(n int) {
	s.lent += n
	protocol.Lend(n)
}

func (st *stream) dropData(n int) {
	q := &st.queue
	if returned := q.body.drop(n); returned > 0 {
		st.call.session.lend(-returned)
	}
	replayed := min(n, q.replayed)
	prepaid := min(n-replayed, q.creditedEarly)
	q.replayed -= replayed
	q.creditedEarly -= prepaid
	st.call.session.countQueuedUploads(-prepaid)
	if q.source != nil {
		q.source.returnWindow(n - replayed - prepaid)
	}
}

// prepay counts uploads that wait. Well before their bound, streams lose their initial window, so that
// only those with a server to take it can send, and the waiting ones never fill the connection window.
func (s *session) countQueuedUploads(n int) {
	s.queuedUploads += n
	if s.uploadsBlocked && s.queuedUploads < maxQueuedUploads/4 || !s.uploadsBlocked && s.queuedUploads > maxQueuedUploads/2 {
		s.uploadsBlocked = !s.uploadsBlocked
		s.advertise()
	}
}

// resetWhenSent ends the stream with RST_STREAM after all that is waiting.
func (st *stream) resetWhenSent(code h2.ErrCode) {
	st.queue.reset, st.queue.resetCode = true, code
	st.flush()
}

func (st *stream) clearQueue() {
	s, q := st.call.session, &st.queue
	for i := range q.interim {
		s.dropBlock(&q.interim[i])
	}
	s.dropBlock(&q.head)
	s.dropBlock(&q.trailers)
	for q.body.size > 0 {
		st.dropData(len(q.body.front()))
	}
	*q = sendQueue{}
}
