package http2

import (
	"slices"
	"sync"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
)

// bodyBuffer is a queue of bytes in pooled chunks. An empty one holds no memory.
type bodyBuffer struct {
	first, last *chunk
	size        int
}

type chunk struct {
	data []byte
	read int
	next *chunk
	// pool is nil for data that is borrowed.
	pool *sync.Pool
}

// smallChunk keeps thousands of short messages from taking a whole frame's space each.
const smallChunk = 512

var smallChunks, largeChunks = chunkPool(smallChunk), chunkPool(maxFrameSize)

func chunkPool(size int) *sync.Pool {
	pool := &sync.Pool{}
	pool.New = func() any { return &chunk{data: make([]byte, 0, size), pool: pool} }
	return pool
}

func (b *bodyBuffer) write(s *session, data []byte) {
	for len(data) > 0 {
		if b.last == nil || len(b.last.data) == cap(b.last.data) {
			b.grow(s, len(data))
		}
		n := min(len(data), cap(b.last.data)-len(b.last.data))
		b.last.data = append(b.last.data, data[:n]...)
		b.size += n
		data = data[n:]
	}
}

func (b *bodyBuffer) grow(s *session, need int) {
	pool := largeChunks
	if b.size+need <= smallChunk {
		pool = smallChunks
	}
	b.push(pool.Get().(*chunk))
	s.bufferedBytes += cap(b.last.data)
}

// borrow queues data that will never change without copying it, so that many calls can share one response.
func (b *bodyBuffer) borrow(data []byte) {
	if len(data) > 0 {
		b.push(&chunk{data: slices.Clip(data)})
		b.size += len(data)
	}
}

func (b *bodyBuffer) push(c *chunk) {
	if b.last == nil {
		b.first = c
	} else {
		b.last.next = c
	}
	b.last = c
}

// front returns the oldest bytes of a body that is not empty, a frame's worth at most.
func (b *bodyBuffer) front() []byte {
	data := b.first.data[b.first.read:]
	return data[:min(len(data), maxFrameSize)]
}

// copyTo adds the queued bytes to into, and reports whether that copy is still whole.
func (b *bodyBuffer) copyTo(into *protocol.Copy) bool {
	for c := b.first; c != nil; c = c.next {
		if !into.Add(c.data[c.read:]) {
			return false
		}
	}
	return true
}

// drop removes n of the bytes that front returned. It returns the size of any borrowed data that it has finished with.
func (b *bodyBuffer) drop(s *session, n int) (returned int) {
	c := b.first
	b.size -= n
	if c.read += n; c.read < len(c.data) {
		return 0
	}
	if b.first = c.next; b.first == nil {
		b.last = nil
	}
	if c.pool == nil {
		return len(c.data)
	}
	s.bufferedBytes -= cap(c.data)
	c.data, c.read, c.next = c.data[:0], 0, nil
	c.pool.Put(c)
	return 0
}
