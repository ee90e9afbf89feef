package http2

import (
	"bytes"
	"net"
	"time"

	h2 "golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// role is what differs between the client's connection and a server's. Its methods run under the session's lock.
type frameHandler interface {
	// onHeaders takes over the block.
	onHeaders(id uint32, b *headerBlock) error
	// onData borrows the data.
	onData(st *stream, data []byte, end bool)
	onReset(st *stream, code h2.ErrCode)
	onGoAway(f *h2.GoAwayFrame)
	onPing(data [8]byte)
	onPingAck(data [8]byte)
	onSettings()
	// onWritable says that output may be queued again.
	onWritable()
}

// peer is one HTTP/2 connection.
type connection struct {
	session *session
	handler frameHandler
	socket  net.Conn
	framer  *h2.Framer

	// These belong to the goroutine that reads.
	in      readBuffer
	decoder *headerDecoder

	streams map[uint32]*stream
	// lastID is the highest stream that has been opened.
	lastID uint32
	// greeted is whether the peer's first SETTINGS have come.
	gotSettings bool
	// theirs is what the peer has advertised, and ours what it has been told.
	remote, local settings

	sendWindow, receiveWindow int
	// owed is connection window that has been freed and not yet returned.
	unreturnedWindow int
	// waitingToWrite and waitingForWindow are the legs that wait for a write and for connection window.
	waitingToWrite, waitingForWindow waitQueue
	// sentData is whether DATA has been sent since the peer's last PING.
	sentData bool

	out     writeBuffer
	encoder *hpack.Encoder
	encoded bytes.Buffer
	// closer closes a connection whose peer does not play its part in ending it.
	closeTimer *time.Timer
}

func newConnection(s *session, socket net.Conn, handler frameHandler) *connection {
	conn := &connection{
		session: s, handler: handler, socket: socket,
		in:         readBuffer{conn: socket},
		decoder:    newHeaderDecoder(),
		streams:    map[uint32]*stream{},
		remote:     settings{window: defaultWindow, maxStreams: maxStreams},
		sendWindow: defaultWindow, receiveWindow: connectionWindow,
	}
	conn.framer = h2.NewFramer(conn, &conn.in)
	conn.framer.SetMaxReadFrameSize(maxFrameSize)
	conn.encoder = hpack.NewEncoder(&conn.encoded)
	return conn
}

// The Framer's writes go to memory and their arguments are legal, so they cannot fail.

func (conn *connection) writeReset(id uint32, code h2.ErrCode) {
	_ = conn.framer.WriteRSTStream(id, code)
}

func (conn *connection) writePing(ack bool, data [8]byte) { _ = conn.framer.WritePing(ack, data) }

func (conn *connection) writeWindowUpdate(id uint32, n int) {
	_ = conn.framer.WriteWindowUpdate(id, uint32(n))
}

func (conn *connection) writeGoAway(lastID uint32, code h2.ErrCode, debug []byte) {
	_ = conn.framer.WriteGoAway(lastID, code, debug)
}

func (conn *connection) writeBlock(id uint32, b *headerBlock) {
	for _, field := range b.fields {
		_ = conn.encoder.WriteField(field)
	}
	fragment := conn.encoded.Next(maxFrameSize)
	_ = conn.framer.WriteHeaders(h2.HeadersFrameParam{
		StreamID: id, BlockFragment: fragment, EndStream: b.endsStream, EndHeaders: conn.encoded.Len() == 0,
	})
	for conn.encoded.Len() > 0 {
		fragment = conn.encoded.Next(maxFrameSize)
		_ = conn.framer.WriteContinuation(id, conn.encoded.Len() == 0, fragment)
	}
	if conn.encoded.Cap() > maxFrameSize {
		conn.encoded = bytes.Buffer{}
	}
	conn.encoded.Reset()
}

// writeData goes round the Framer, which would copy the data once more and keep a buffer of its size for good.
func (conn *connection) writeData(id uint32, data []byte, end bool) {
	var flags h2.Flags
	if end {
		flags = h2.FlagDataEndStream
	}
	n := len(data)
	header := [frameHeaderSize]byte{
		byte(n >> 16), byte(n >> 8), byte(n), byte(h2.FrameData), byte(flags),
		byte(id >> 24), byte(id >> 16), byte(id >> 8), byte(id),
	}
	conn.enqueue(header[:])
	conn.enqueue(data)
	conn.sentData = true
}
