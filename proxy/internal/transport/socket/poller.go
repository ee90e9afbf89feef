// Package socket is non-blocking TCP on epoll, so that one goroutine can wait on both ends of a connection.
//
// The net package cannot do that: it needs a goroutine for each direction, a hand-off between them for each
// call, a buffer held by each blocked read, and a read that fails before every read that succeeds.
// Here a request costs one read and one write each way, and an idle connection holds no buffer.
package socket

import (
	"fmt"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/fusebox-operator/fusebox/proxy/internal/memory"
)

const (
	pageSize  = 1024
	batchSize = 256
	// maxDescriptors is Linux's default ceiling, fs.nr_open.
	maxDescriptors = pageSize * pageSize
)

// Poller delivers readiness to the sockets made through it.
type Poller struct {
	fd   int
	file *os.File
	done chan struct{}
	// sockets is indexed by descriptor, in pages that are made when first needed and read without a lock.
	sockets [maxDescriptors / pageSize]atomic.Pointer[[pageSize]atomic.Pointer[Conn]]
	serial  atomic.Int32

	yielding    sync.Mutex
	yieldEvents [batchSize]unix.EpollEvent
}

// NewPoller starts a poller.
func NewPoller() (*Poller, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("creating an epoll instance: %w", err)
	}
	// Non-blocking, the descriptor joins the runtime's own poller, and waiting on it ties up no thread.
	if err := unix.SetNonblock(fd, true); err != nil {
		return nil, fmt.Errorf("preparing the epoll instance: %w", err)
	}
	p := &Poller{fd: fd, file: os.NewFile(uintptr(fd), "epoll"), done: make(chan struct{})}
	raw, err := p.file.SyscallConn()
	if err != nil {
		return nil, fmt.Errorf("preparing the epoll instance: %w", err)
	}
	go func() {
		defer close(p.done)
		events := new([batchSize]unix.EpollEvent)
		_ = raw.Read(func(uintptr) bool { // It returns only when the file is closed.
			for more := true; more; {
				more = p.deliver(events)
			}
			return false
		})
	}()
	return p, nil
}

// Close stops the poller. Its sockets must have been closed.
func (p *Poller) Close() {
	_ = p.file.Close()
	<-p.done
}

// Yield lets other connections run. A goroutine that has not had to wait for a while calls it,
// because the runtime looks for ready sockets only when it has nothing else to do.
func (p *Poller) Yield() {
	if p.yielding.TryLock() {
		p.deliver(&p.yieldEvents)
		p.yielding.Unlock()
	}
	runtime.Gosched()
}

// deliver wakes the owners of the sockets that are ready, and reports whether there may be more.
func (p *Poller) deliver(events *[batchSize]unix.EpollEvent) (more bool) {
	n, _, errno := syscall.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(p.fd), uintptr(unsafe.Pointer(events)), batchSize, 0, 0, 0)
	if errno != 0 {
		return errno == unix.EINTR
	}
	for _, event := range events[:n] {
		// The serial number tells an event for a closed socket from one for its descriptor's next owner.
		if c := p.slot(int(event.Fd)).Load(); c != nil && c.serial == event.Pad {
			c.events.Or(event.Events)
			c.waiter.Wake()
		}
	}
	return n == batchSize
}

func (p *Poller) slot(fd int) *atomic.Pointer[Conn] {
	page := &p.sockets[fd/pageSize]
	if page.Load() == nil {
		page.CompareAndSwap(nil, new([pageSize]atomic.Pointer[Conn]))
	}
	return &page.Load()[fd%pageSize]
}

// Adopt takes over a non-blocking socket, and closes it if it cannot. Its events wake w.
func (p *Poller) Adopt(fd int, w *Waiter) (*Conn, error) {
	if fd >= maxDescriptors {
		_ = unix.Close(fd)
		return nil, unix.EMFILE
	}
	c := &Conn{fd: fd, poller: p, waiter: w, serial: p.serial.Add(1), ready: unix.EPOLLIN | unix.EPOLLOUT}
	p.slot(fd).Store(c)
	memory.Add(memory.Sockets, Cost)
	const wanted = unix.EPOLLIN | unix.EPOLLOUT | unix.EPOLLPRI | unix.EPOLLRDHUP | unix.EPOLLET
	if err := unix.EpollCtl(p.fd, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: wanted, Fd: int32(fd), Pad: c.serial}); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}
