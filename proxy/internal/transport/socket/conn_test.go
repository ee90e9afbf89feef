package socket

import (
	"errors"
	"net"
	"testing"

	"golang.org/x/sys/unix"
)

// adopt returns one end of a socket pair under the poller, and the other end's descriptor.
func adopt(t *testing.T, poller *Poller) (conn *Conn, peer int) {
	t.Helper()
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unix.Close(fds[1]) })
	if conn, err = poller.Adopt(fds[0], NewWaiter()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(conn.Close)
	return conn, fds[1]
}

func TestAClosedSocketCannotTouchTheNextOwnerOfItsDescriptor(t *testing.T) {
	poller, err := NewPoller()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(poller.Close)
	for name, end := range map[string]func(*Conn){
		"Close": (*Conn).Close,
		"Reset": (*Conn).Reset,
		"Detach": func(c *Conn) {
			if detached, err := c.Detach(); err == nil {
				_ = detached.Close()
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			old, _ := adopt(t, poller)
			fd := old.fd
			end(old)
			next, peer := adopt(t, poller)
			if next.fd != fd {
				t.Fatalf("the kernel gave descriptor %d, so %d was not closed", next.fd, fd)
			}

			old.Close()
			old.Reset()
			old.CloseWrite()
			if _, err := old.Write([]byte("stale")); !errors.Is(err, unix.EBADF) {
				t.Errorf("Write gave %v, want EBADF", err)
			}
			if _, err := old.Detach(); !errors.Is(err, net.ErrClosed) {
				t.Errorf("Detach gave %v, want ErrClosed", err)
			}

			if poller.slot(fd).Load() != next {
				t.Error("the poller no longer delivers the next socket's events")
			}
			if _, err := next.Write([]byte("fresh")); err != nil {
				t.Fatal(err)
			}
			got := make([]byte, 16)
			if n, err := unix.Read(peer, got); err != nil || string(got[:n]) != "fresh" {
				t.Errorf("the next socket's peer read %q, %v", got, err)
			}
		})
	}
}
