package http2

import (
	h2 "golang.org/x/net/http2"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
)

// outbox is what waits to be sent on a leg, in the order of its fields.
type outbox struct {
	interim  []*block
	head     *block
	body     body
	trailers *block
	// ended is whether the message is all here.
	ended     bool
	reset     bool
	resetCode h2.ErrCode

	// creditor is the peer whose connection window the body uses up. It is nil for an answer of our own.
	creditor *peer
	// prepaid is how much of the body has had its window returned in advance.
	prepaid int
	// replayed is how much of the body an earlier attempt was given, and has returned the window for.
	replayed int
}

// hold counts a block that is about to wait in the leg's outbox.
func (l *leg) hold(b *block) *block {
	l.stream.session.heldHeaders += b.size
	l.out.ended = b.endsStream
	return b
}

func (s *session) holdCopy(b *block) *block {
	c := newBlock(b.endsStream)
	c.fields, c.size = append(c.fields, b.fields...), b.size
	s.heldHeaders += c.size
	return c
}

func (s *session) dropBlock(place **block) {
	if b := *place; b != nil {
		s.heldHeaders -= b.size
		b.release()
		*place = nil
	}
}

// holdData queues data that the other leg received.
func (l *leg) holdData(data []byte, end bool) {
	s, o := l.stream.session, &l.out
	o.creditor, o.ended = l.other.peer, end
	o.body.write(data)
	// Uploads that wait for a stream slot must not use up the window of those that could free one.
	if l.peer == nil && s.prepaid+len(data) <= maxPrepaid {
		s.prepay(len(data))
		o.prepaid += len(data)
		o.creditor.repay(len(data))
	}
}

// borrow queues a shared response's body without copying it.
func (l *leg) borrow(data []byte) {
	l.out.body.borrow(data)
	l.stream.session.lend(len(data))
}

func (s *session) lend(n int) {
	s.lent += n
	protocol.Lend(n)
}

func (l *leg) dropData(n int) {
	o := &l.out
	if returned := o.body.drop(n); returned > 0 {
		l.stream.session.lend(-returned)
	}
	replayed := min(n, o.replayed)
	prepaid := min(n-replayed, o.prepaid)
	o.replayed -= replayed
	o.prepaid -= prepaid
	l.stream.session.prepay(-prepaid)
	if o.creditor != nil {
		o.creditor.repay(n - replayed - prepaid)
	}
}

// prepay counts uploads that wait. Well before their bound, streams lose their initial window, so that
// only those with a server to take it can send, and the waiting ones never fill the connection window.
func (s *session) prepay(n int) {
	s.prepaid += n
	if s.uploadsHeld && s.prepaid < maxPrepaid/4 || !s.uploadsHeld && s.prepaid > maxPrepaid/2 {
		s.uploadsHeld = !s.uploadsHeld
		s.advertise()
	}
}

// resetWhenSent ends the stream with RST_STREAM after all that is waiting.
func (l *leg) resetWhenSent(code h2.ErrCode) {
	l.out.reset, l.out.resetCode = true, code
	l.pump()
}

func (l *leg) emptyOutbox() {
	s, o := l.stream.session, &l.out
	for i := range o.interim {
		s.dropBlock(&o.interim[i])
	}
	s.dropBlock(&o.head)
	s.dropBlock(&o.trailers)
	for o.body.size > 0 {
		l.dropData(len(o.body.front()))
	}
	*o = outbox{}
}
