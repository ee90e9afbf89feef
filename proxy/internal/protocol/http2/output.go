package http2

import (
	"runtime"
	"sync"
	"time"
)

// output is the frames that wait to be written to a peer. An idle peer has no buffer.
type output struct {
	batch    *[]byte
	flushing bool
	state    outputState
	// failed is a write error. The reader will meet it too, after whatever the peer sent first.
	failed bool
}

type outputState uint8

const (
	accepting outputState = iota
	// finishing writes what is queued, and then waits for the peer to close.
	finishing
	// closing writes what is queued, and then closes.
	closing
)

var batches = sync.Pool{New: func() any { return new([]byte) }}

// Write queues a frame for the Framer.
func (p *peer) Write(frame []byte) (int, error) {
	p.queue(frame)
	return len(frame), nil
}

func (p *peer) queue(b []byte) {
	if p.out.state != accepting || p.out.failed {
		return
	}
	if p.out.batch == nil {
		p.out.batch = batches.Get().(*[]byte)
		p.startFlushing()
	}
	*p.out.batch = append(*p.out.batch, b...)
	if len(*p.out.batch) > maxBacklog {
		p.close()
	}
}

func (p *peer) hasRoom() bool { return p.out.batch == nil || len(*p.out.batch) < batchSize }

func (p *peer) startFlushing() {
	if !p.out.flushing {
		p.out.flushing = true
		p.session.start(p)
	}
}

// run writes the output until there is no more.
func (p *peer) run(*worker) {
	s := p.session
	// Every goroutine that is ready adds its frames first, so that many calls share one system call.
	s.unlocked(runtime.Gosched)
	for s.state != sessionAborted && p.out.batch != nil {
		p.writeBatch()
	}
	if s.state == sessionAborted {
		return
	}
	p.out.flushing = false
	switch p.out.state {
	case accepting:
	case finishing:
		if conn, ok := p.conn.(interface{ CloseWrite() error }); ok {
			_ = conn.CloseWrite() // The timer ends a connection that this cannot.
		}
		p.closeAfter(linger)
	case closing:
		p.closer.Stop()
		p.closeNow()
	}
}

func (p *peer) writeBatch() {
	batch := p.out.batch
	p.out.batch = nil
	p.resume()
	var err error
	p.session.unlocked(func() {
		_, err = p.conn.Write(*batch)
		if cap(*batch) <= 2*batchSize {
			*batch = (*batch)[:0]
			batches.Put(batch)
		}
	})
	p.out.failed = p.out.failed || err != nil
}

// finish ends the output, and leaves the peer all the time it needs to take it.
func (p *peer) finish() {
	if p.out.state == accepting {
		p.out.state = finishing
		p.startFlushing()
	}
}

// close closes the connection once its output is written, or soon anyway.
func (p *peer) close() {
	if p.out.state != closing {
		p.out.state = closing
		p.closeAfter(flushPatience)
		p.startFlushing()
	}
}

func (p *peer) closeAfter(d time.Duration) {
	if p.closer != nil {
		p.closer.Stop()
	}
	p.closer = p.session.afterFunc(d, p.closeNow)
}

func (p *peer) closeNow() { p.session.closeSocket(p.conn) }
