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

func (conn *connection) readPreface() error {
	preface, err := conn.in.next(len(h2.ClientPreface))
	if err == nil && string(preface) != h2.ClientPreface {
		return errProtocol
	}
	return err
}

// readFrames acts on the peer's frames until the connection ends. It returns an h2.ConnectionError if the peer breaks the protocol.
func (conn *connection) readFrames() error {
	defer conn.in.release()
	err := conn.readFrame(true)
	for err == nil {
		err = conn.readFrame(false)
	}
	if conn.in.err != nil {
		return conn.in.err
	}
	if code, ok := errors.AsType[h2.ConnectionError](err); ok {
		return code
	}
	if errors.Is(err, protocol.ErrNoResources) {
		return err
	}
	if errors.Is(err, h2.ErrFrameTooLarge) {
		return h2.ConnectionError(h2.ErrCodeFrameSize)
	}
	return errProtocol
}

func (conn *connection) readFrame(first bool) error {
	header, err := conn.framer.ReadFrameHeader()
	if err != nil {
		return err
	}
	isSettings := header.Type == h2.FrameSettings && !header.Flags.Has(h2.FlagSettingsAck)
	if first && !isSettings {
		return errProtocol
	}
	if header.Type == h2.FrameData {
		return conn.readData(header)
	}
	frame, err := conn.framer.ReadFrameForHeader(header)
	if err != nil {
		return err
	}
	if headers, ok := frame.(*h2.HeadersFrame); ok {
		return conn.readHeaders(headers)
	}
	conn.session.mu.Lock()
	defer conn.session.unlock()
	if conn.session.state == sessionAborted {
		return net.ErrClosed
	}
	return conn.onControlFrame(frame)
}

func (conn *connection) readHeaders(f *h2.HeadersFrame) error {
	id := f.StreamID
	b, err := conn.decoder.read(f, conn.framer)
	if err != nil {
		return err
	}
	conn.session.mu.Lock()
	defer conn.session.unlock()
	if conn.session.state == sessionAborted {
		return net.ErrClosed
	}
	if st := conn.streams[id]; st != nil {
		if st.receivedEnd() {
			return h2.ConnectionError(h2.ErrCodeStreamClosed)
		}
		if b.endsStream {
			st.transition(eventReceiveEnd)
		}
	}
	return conn.handler.onHeaders(id, b)
}

// readData uses the payload where it lies in the read buffer, which avoids the Framer's copy.
func (conn *connection) readData(header h2.FrameHeader) error {
	size := int(header.Length)
	data, err := conn.in.next(size)
	if err != nil {
		return err
	}
	if header.Flags.Has(h2.FlagDataPadded) {
		if size == 0 || int(data[0]) >= size {
			return errProtocol
		}
		data = data[1 : size-int(data[0])]
	}

	conn.session.mu.Lock()
	defer conn.session.unlock()
	if conn.session.state == sessionAborted {
		return net.ErrClosed
	}
	if conn.receiveWindow -= size; conn.receiveWindow < 0 {
		return errFlowControl
	}
	st := conn.streams[header.StreamID]
	switch {
	case st == nil:
		conn.returnWindow(size)
		return conn.checkOpened(header.StreamID)
	case st.receivedEnd():
		return h2.ConnectionError(h2.ErrCodeStreamClosed)
	case st.other.queue.body.size+len(data) > streamWindow+defaultWindow+protocol.MaxRetained:
		// The exact window is not enforced, as a peer may not yet have seen the SETTINGS that shrank it,
		// and a replayed upload comes on top of it.
		return errFlowControl
	case !st.other.canTake(len(data)):
		conn.returnWindow(size)
		st.call.cut()
		return nil
	}
	conn.returnWindow(size - len(data))
	st.receiveWindow -= size
	st.received += int64(len(data))
	end := header.Flags.Has(h2.FlagDataEndStream)
	if end {
		st.transition(eventReceiveEnd)
	}
	conn.handler.onData(st, data, end)
	return nil
}

// checkOpened validates a frame for a stream that is not open. The frame may have crossed the stream's end, but may not
// precede its start.
func (conn *connection) checkOpened(id uint32) error {
	if id%2 == 0 || id > conn.lastID {
		return errProtocol
	}
	return nil
}

// onControlFrame drops priorities and extension frames, which concern one connection only.
func (conn *connection) onControlFrame(frame h2.Frame) error {
	switch f := frame.(type) {
	case *h2.SettingsFrame:
		return conn.applySettings(f)
	case *h2.WindowUpdateFrame:
		return conn.applyWindowUpdate(f.StreamID, int(f.Increment))
	case *h2.RSTStreamFrame:
		st := conn.streams[f.StreamID]
		if st == nil {
			return conn.checkOpened(f.StreamID)
		}
		conn.handler.onReset(st, f.ErrCode)
	case *h2.PingFrame:
		if f.IsAck() {
			conn.handler.onPingAck(f.Data)
		} else {
			conn.handler.onPing(f.Data)
		}
	case *h2.GoAwayFrame:
		conn.handler.onGoAway(f)
	case *h2.PushPromiseFrame:
		return errProtocol
	}
	return nil
}
