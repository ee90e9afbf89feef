package protocol

import (
	"sync"

	"github.com/fusebox-operator/fusebox/proxy/internal/memory"
)

// copyBuffers keeps only buffers of the size that request bodies need, so that large responses do not stay in memory.
var copyBuffers = sync.Pool{New: func() any { return new([]byte) }}

// Copy is a bounded copy of a body that is passing through. A copy that exceeds Max, or that the memory budget has no room for,
// is lost: it holds nothing from then on, and its call is not retried or its response not shared. Its owner must call Release.
type Copy struct {
	Max    int
	buffer *[]byte
	// drawn is the buffer's capacity.
	drawn         int
	lost, starved bool
}

// Add appends p, and reports whether the copy is still whole.
func (c *Copy) Add(p []byte) bool {
	if c.lost || len(p) == 0 {
		return !c.lost
	}
	if c.buffer == nil {
		c.buffer = copyBuffers.Get().(*[]byte)
	}
	if size := len(*c.buffer) + len(p); size > c.Max || size > c.drawn && !c.grow(size) {
		c.Release()
		return false
	}
	*c.buffer = append(*c.buffer, p...)
	return true
}

func (c *Copy) grow(size int) bool {
	capacity := cap(*c.buffer)
	if size > capacity {
		capacity = min(max(size, 2*capacity), c.Max)
	}
	if c.starved = !memory.Admit.Take(memory.Copies, capacity-c.drawn); c.starved {
		return false
	}
	if c.drawn = capacity; capacity > cap(*c.buffer) {
		*c.buffer = append(make([]byte, 0, capacity), *c.buffer...)
	}
	return true
}

// Starved reports whether the copy was lost for want of memory, and so through no fault of the body's.
func (c *Copy) Starved() bool { return c.starved }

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
	memory.Release(memory.Copies, c.drawn)
	if *c.buffer = (*c.buffer)[:0]; cap(*c.buffer) <= 2*MaxRetained {
		copyBuffers.Put(c.buffer)
	}
	c.buffer, c.drawn = nil, 0
}
