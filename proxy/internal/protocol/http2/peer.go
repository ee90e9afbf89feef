package http2

import (
	"bytes"
	"net"
	"time"

	h2 "golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// role is what differs between the client's connection and a server's. Its methods run under the session's lock.
type role interface {
	// onHeaders takes over the block.
	onHeaders(id uint32, b *block) error
	// onData borrows the data.
	onData(l *leg, data []byte, end bool)
	onReset(l *leg, code h2.ErrCode)
	onGoAway(f *h2.GoAwayFrame)
	onPing(data [8]byte)
	onPingAck(data [8]byte)
	onSettings()
	// onRoom says that output may be queued again.
	onRoom()
}

// peer is one HTTP/2 connection.
type peer struct {
	session *session
	role    role
	conn    net.Conn
	framer  *h2.Framer

	// These belong to the goroutine that reads.
	in      input
	decoder *blockDecoder

	legs map[uint32]*leg
	// lastID is the highest stream that has been opened.
	lastID uint32
	// greeted is whether the peer's first SETTINGS have come.
	greeted bool
	// theirs is what the peer has advertised, and ours what it has been told.
	theirs, ours offer

	sendWindow, receiveWindow int
	// owed is connection window that has been freed and not yet returned.
	owed int
	// wantRoom and wantWindow are the legs that wait for a write and for connection window.
	wantRoom, wantWindow line
	// sentData is whether DATA has been sent since the peer's last PING.
	sentData bool

	out     output
	encoder *hpack.Encoder
	encoded bytes.Buffer
	// closer closes a connection whose peer does not play its part in ending it.
	closer *time.Timer
}

func newPeer(s *session, conn net.Conn, r role) *peer {
	p := &peer{
		session: s, role: r, conn: conn,
		in:         input{conn: conn},
		decoder:    newBlockDecoder(),
		legs:       map[uint32]*leg{},
		theirs:     offer{window: defaultWindow, maxStreams: maxStreams},
		sendWindow: defaultWindow, receiveWindow: connectionWindow,
	}
	p.framer = h2.NewFramer(p, &p.in)
	p.framer.SetMaxReadFrameSize(maxFrameSize)
	p.encoder = hpack.NewEncoder(&p.encoded)
	return p
}

// The Framer's writes go to memory and their arguments are legal, so they cannot fail.

func (p *peer) writeReset(id uint32, code h2.ErrCode) { _ = p.framer.WriteRSTStream(id, code) }

func (p *peer) writePing(ack bool, data [8]byte) { _ = p.framer.WritePing(ack, data) }

func (p *peer) writeWindowUpdate(id uint32, n int) { _ = p.framer.WriteWindowUpdate(id, uint32(n)) }

func (p *peer) writeGoAway(lastID uint32, code h2.ErrCode, debug []byte) {
	_ = p.framer.WriteGoAway(lastID, code, debug)
}

func (p *peer) writeBlock(id uint32, b *block) {
	for _, field := range b.fields {
		_ = p.encoder.WriteField(field)
	}
	fragment := p.encoded.Next(maxFrameSize)
	_ = p.framer.WriteHeaders(h2.HeadersFrameParam{
		StreamID: id, BlockFragment: fragment, EndStream: b.endsStream, EndHeaders: p.encoded.Len() == 0,
	})
	for p.encoded.Len() > 0 {
		fragment = p.encoded.Next(maxFrameSize)
		_ = p.framer.WriteContinuation(id, p.encoded.Len() == 0, fragment)
	}
	if p.encoded.Cap() > maxFrameSize {
		p.encoded = bytes.Buffer{}
	}
	p.encoded.Reset()
}

// writeData goes round the Framer, which would copy the data once more and keep a buffer of its size for good.
func (p *peer) writeData(id uint32, data []byte, end bool) {
	var flags h2.Flags
	if end {
		flags = h2.FlagDataEndStream
	}
	n := len(data)
	header := [frameHeaderSize]byte{
		byte(n >> 16), byte(n >> 8), byte(n), byte(h2.FrameData), byte(flags),
		byte(id >> 24), byte(id >> 16), byte(id >> 8), byte(id),
	}
	p.queue(header[:])
	p.queue(data)
	p.sentData = true
}
