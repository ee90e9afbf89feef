package http2

import (
	"io"
	"sync"

	"github.com/fusebox-operator/fusebox/proxy/internal/memory"
	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
)

type largeBuffer [64 << 10]byte

var largeBuffers = sync.Pool{New: func() any { return new(largeBuffer) }}

// readBuffer buffers what a peer sends. It waits on a small buffer of its own, and borrows a large one while reads fill that.
type readBuffer struct {
	conn   io.Reader
	unread []byte
	large  *largeBuffer
	// busy is whether the last read filled its buffer, so that more is probably waiting.
	busy bool
	// err is set if the connection ended, as opposed to breaking the protocol.
	err   error
	small [4 << 10]byte
}

// next returns the next n bytes, at most a frame's worth. They are valid until the next call.
func (in *readBuffer) next(n int) ([]byte, error) {
	if len(in.unread) < n {
		if in.err = in.fill(n); in.err != nil {
			return nil, in.err
		}
	}
	b := in.unread[:n]
	in.unread = in.unread[n:]
	return b, nil
}

// Read serves the Framer, which asks for exactly a frame's header or payload.
func (in *readBuffer) Read(p []byte) (int, error) {
	b, err := in.next(len(p))
	return copy(p, b), err
}

func (in *readBuffer) fill(n int) error {
	buffer, needLarge := in.small[:], n > len(in.small)
	wantLarge := needLarge && in.borrow(memory.Full) || in.busy && in.borrow(memory.Grow)
	if wantLarge {
		buffer = in.large[:]
	} else if needLarge {
		memory.Refused()
		return protocol.ErrNoResources
	}
	kept := copy(buffer, in.unread)
	in.unread = nil
	if !wantLarge {
		in.release()
	}
	read, err := io.ReadAtLeast(in.conn, buffer[kept:], n-kept)
	in.unread = buffer[:kept+read]
	in.busy = len(in.unread) == len(buffer)
	return err
}

func (in *readBuffer) borrow(level memory.Level) bool {
	if in.large == nil && level.Take(memory.Buffers, len(largeBuffer{})) {
		in.large = largeBuffers.Get().(*largeBuffer)
	}
	return in.large != nil
}

// release gives back the large buffer, with whatever is unread.
func (in *readBuffer) release() {
	if in.large != nil {
		memory.Release(memory.Buffers, len(in.large))
		largeBuffers.Put(in.large)
		in.large, in.unread = nil, nil
	}
}
