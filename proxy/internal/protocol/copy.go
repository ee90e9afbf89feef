package protocol

import (
	"sync"
	"sync/atomic"
)

// MaxCopying bounds the bytes in all of the sidecar's copies together. At the bound a copy is lost,
// and its call goes on without it: it is not retried, or its response is not shared.
const MaxCopying = 16 << 20

var (
	copying atomic.Int64
	// copyBuffers keeps only buffers of the size that request bodies need, so that large responses do not stay in memory.
	copyBuffers = sync.Pool{New: func() any { return new([]byte) }}
)

// Copy is a bounded copy of a body that is passing through. A copy that exceeds Max or MaxCopying is lost: it holds nothing
// from then on. Its owner must call Release.
type Copy struct {
	Max    int
	buffer *[]byte
	lost   bool
}

// Add appends p, and reports whether the copy is still whole.
func (c *Copy) Add(p []byte) bool {
	if c.lost || len(p) == 0 {
		return !c.lost
	}
	if c.buffer == nil {
		c.buffer = copyBuffers.Get().(*[]byte)
	}
	if total := copying.Add(int64(len(p))); total > MaxCopying || len(*c.buffer)+len(p) > c.Max {
		copying.Add(-int64(len(p)))
		c.Release()
		return false
	}
	*c.buffer = append(*c.buffer, p...)
	return true
}

// Bytes returns what has been added, which is valid until the next Add or Release, and whether that is all of it.
func (c *Copy) Bytes() (p []byte, whole bool) {
	if c.buffer != nil {
		p = *c.buffer
	}
	return p, !c.lost
}

// Release gives up the copy, which is then lost. It may be called again.
func (c *Copy) Release() {
	c.lost = true
	if c.buffer == nil {
		return
	}
	copying.Add(-int64(len(*c.buffer)))
	if *c.buffer = (*c.buffer)[:0]; cap(*c.buffer) <= 2*MaxRetained {
		copyBuffers.Put(c.buffer)
	}
	c.buffer = nil
}
