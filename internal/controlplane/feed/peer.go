package feed

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

const (
	// lingerTime is how long a peer has to read the last message before its connection is closed.
	lingerTime = time.Second
	// readBufferBytes is small because TLS has already buffered the record.
	readBufferBytes = 1 << 10
)

// peer is the connection to one sidecar.
type peer struct {
	socket *net.TCPConn
	// raw is what TLS reads, and from is what it has decrypted.
	raw, from *bufio.Reader
	tls       *tls.Conn
}

// peeked is a connection whose first bytes may have been looked at.
type peeked struct {
	net.Conn
	from *bufio.Reader
}

func (c peeked) Read(into []byte) (int, error) { return c.from.Read(into) }

func newPeer(socket *net.TCPConn, config *tls.Config) *peer {
	raw := bufio.NewReaderSize(socket, 0) // Reads that are larger than its few bytes go round it.
	secured := tls.Server(peeked{socket, raw}, config)
	return &peer{socket: socket, raw: raw, tls: secured, from: bufio.NewReaderSize(secured, readBufferBytes)}
}

func (p *peer) awaitFirstByte(patience time.Duration) error {
	if err := p.socket.SetReadDeadline(time.Now().Add(patience)); err != nil {
		return err
	}
	_, err := p.raw.Peek(1)
	return err
}

// receive waits at most patience for a whole line of at most limit bytes, which is valid until the next.
// Whoever ends ctx must then call interrupt, or hang up.
func (p *peer) receive(ctx context.Context, limit int, patience time.Duration) ([]byte, error) {
	// In this order, the new deadline cannot undo an interruption.
	if err := cmp.Or(p.socket.SetReadDeadline(time.Now().Add(patience)), ctx.Err()); err != nil {
		return nil, err
	}
	line, err := spec.ReadLine(p.from, limit)
	if errors.Is(err, spec.ErrMessageTooLarge) {
		err = refusal{pastLimit, err.Error()}
	}
	return line, err
}

// interrupt ends a receive, and leaves the connection fit to be refused.
func (p *peer) interrupt() { _ = p.socket.SetReadDeadline(time.Now()) }

func (p *peer) send(message spec.OperatorMessage) error {
	line, err := spec.EncodeMessage(message)
	if err != nil {
		return err
	}
	if err := p.socket.SetWriteDeadline(time.Now().Add(spec.IdleTimeout)); err != nil {
		return err
	}
	_, err = p.tls.Write(line)
	return err
}

// refuse tells the peer why its connection is ending, and discards what it is still sending:
// closing a socket with input unread resets it, and the reason would be lost.
func (p *peer) refuse(why refusal) {
	defer time.AfterFunc(lingerTime, p.hangUp).Stop()
	if p.send(spec.OperatorMessage{Refusal: why.words}) == nil && p.socket.CloseWrite() == nil && p.socket.SetReadDeadline(time.Time{}) == nil {
		_, _ = io.CopyN(io.Discard, p.socket, spec.ByteBurst)
	}
}

func (p *peer) hangUp() { _ = p.socket.Close() }
