package http2

import (
	"errors"
	"net"

	h2 "golang.org/x/net/http2"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
)

var (
	errProtocol    error = h2.ConnectionError(h2.ErrCodeProtocol)
	errFlowControl error = h2.ConnectionError(h2.ErrCodeFlowControl)
)

func (p *peer) readPreface() error {
	preface, err := p.in.next(len(h2.ClientPreface))
	if err == nil && string(preface) != h2.ClientPreface {
		return errProtocol
	}
	return err
}

// readFrames acts on the peer's frames until the connection ends, or returns an h2.ConnectionError if the peer breaks the protocol.
func (p *peer) readFrames() error {
	err := p.readFrame(true)
	for err == nil {
		err = p.readFrame(false)
	}
	if p.in.err != nil {
		return p.in.err
	}
	if code, ok := errors.AsType[h2.ConnectionError](err); ok {
		return code
	}
	if errors.Is(err, h2.ErrFrameTooLarge) {
		return h2.ConnectionError(h2.ErrCodeFrameSize)
	}
	return errProtocol
}

func (p *peer) readFrame(first bool) error {
	header, err := p.framer.ReadFrameHeader()
	if err != nil {
		return err
	}
	if first && (header.Type != h2.FrameSettings || header.Flags.Has(h2.FlagSettingsAck)) {
		return errProtocol
	}
	if header.Type == h2.FrameData {
		return p.readData(header)
	}
	frame, err := p.framer.ReadFrameForHeader(header)
	if err != nil {
		return err
	}
	if headers, ok := frame.(*h2.HeadersFrame); ok {
		return p.readHeaders(headers)
	}
	p.session.mu.Lock()
	defer p.session.unlock()
	if p.session.state == sessionAborted {
		return net.ErrClosed
	}
	return p.onControl(frame)
}

func (p *peer) readHeaders(f *h2.HeadersFrame) error {
	id := f.StreamID
	b, err := p.decoder.read(f, p.framer)
	if err != nil {
		return err
	}
	p.session.mu.Lock()
	defer p.session.unlock()
	if p.session.state == sessionAborted {
		return net.ErrClosed
	}
	if l := p.legs[id]; l != nil {
		if l.receivedEnd() {
			return h2.ConnectionError(h2.ErrCodeStreamClosed)
		}
		if b.endsStream {
			l.transition(eventReceiveEnd)
		}
	}
	return p.role.onHeaders(id, b)
}

// readData takes the payload where it lies in the input, sparing the Framer's copy.
func (p *peer) readData(header h2.FrameHeader) error {
	size := int(header.Length)
	data, err := p.in.next(size)
	if err != nil {
		return err
	}
	if header.Flags.Has(h2.FlagDataPadded) {
		if size == 0 || int(data[0]) >= size {
			return errProtocol
		}
		data = data[1 : size-int(data[0])]
	}

	p.session.mu.Lock()
	defer p.session.unlock()
	if p.session.state == sessionAborted {
		return net.ErrClosed
	}
	if p.receiveWindow -= size; p.receiveWindow < 0 {
		return errFlowControl
	}
	l := p.legs[header.StreamID]
	switch {
	case l == nil:
		p.repay(size)
		return p.checkOpened(header.StreamID)
	case l.receivedEnd():
		return h2.ConnectionError(h2.ErrCodeStreamClosed)
	case l.other.out.body.size+len(data) > streamWindow+defaultWindow+protocol.MaxRetained:
		// The exact window is not enforced, as a peer may not yet have seen the SETTINGS that shrank it,
		// and a replayed upload comes on top of it.
		return errFlowControl
	}
	p.repay(size - len(data))
	l.receiveWindow -= size
	l.received += int64(len(data))
	end := header.Flags.Has(h2.FlagDataEndStream)
	if end {
		l.transition(eventReceiveEnd)
	}
	p.role.onData(l, data, end)
	return nil
}

// checkOpened judges a frame whose stream has no leg. It may have crossed the stream's end, but not precede its start.
func (p *peer) checkOpened(id uint32) error {
	if id%2 == 0 || id > p.lastID {
		return errProtocol
	}
	return nil
}

// onControl drops priorities and extension frames, which concern one connection only.
func (p *peer) onControl(frame h2.Frame) error {
	switch f := frame.(type) {
	case *h2.SettingsFrame:
		return p.applySettings(f)
	case *h2.WindowUpdateFrame:
		return p.applyWindowUpdate(f.StreamID, int(f.Increment))
	case *h2.RSTStreamFrame:
		l := p.legs[f.StreamID]
		if l == nil {
			return p.checkOpened(f.StreamID)
		}
		p.role.onReset(l, f.ErrCode)
	case *h2.PingFrame:
		if f.IsAck() {
			p.role.onPingAck(f.Data)
		} else {
			p.role.onPing(f.Data)
		}
	case *h2.GoAwayFrame:
		p.role.onGoAway(f)
	case *h2.PushPromiseFrame:
		return errProtocol
	}
	return nil
}
