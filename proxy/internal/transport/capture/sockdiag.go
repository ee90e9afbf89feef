package capture

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"strconv"

	"golang.org/x/sys/unix"
)

// From linux/inet_diag.h. TCPDIAG_GETSOCK is the one request that lists both families in a single walk of the kernel's table.
const (
	tcpDiagGetSock  = 18
	diagRequestSize = 60
	diagStatesAt    = 52
	diagMessageSize = 72
)

var errBadDump = errors.New("the kernel's answer is cut short")

// tcpSocket is one socket of the pod. Its inode is 0 until it has been accepted.
type tcpSocket struct {
	local, remote netip.AddrPort
	user, inode   uint32
	listening     bool
}

// eachSocket visits the network namespace's listeners, and then its established sockets. It calls yield between batches.
func eachSocket(buffer []byte, visit func(tcpSocket), yield func()) error {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return err
	}
	defer unix.Close(fd)

	request := buffer[:unix.NLMSG_HDRLEN+diagRequestSize]
	clear(request)
	binary.NativeEndian.PutUint32(request, uint32(len(request)))
	binary.NativeEndian.PutUint16(request[4:], tcpDiagGetSock)
	binary.NativeEndian.PutUint16(request[6:], unix.NLM_F_REQUEST|unix.NLM_F_DUMP)
	binary.NativeEndian.PutUint32(request[unix.NLMSG_HDRLEN+diagStatesAt:], 1<<unix.BPF_TCP_LISTEN|1<<unix.BPF_TCP_ESTABLISHED)
	if _, err := unix.Write(fd, request); err != nil {
		return err
	}
	for ; ; yield() {
		// The kernel fills the next batch within each read, so none has to wait.
		n, err := unix.Read(fd, buffer)
		if err != nil {
			return err
		}
		if done, err := visitBatch(buffer[:n], visit); done || err != nil {
			return err
		}
	}
}

func visitBatch(batch []byte, visit func(tcpSocket)) (done bool, err error) {
	for len(batch) >= unix.NLMSG_HDRLEN {
		size, kind := int(binary.NativeEndian.Uint32(batch)), binary.NativeEndian.Uint16(batch[4:])
		if size < unix.NLMSG_HDRLEN+4 || size > len(batch) {
			return true, errBadDump
		}
		body := batch[unix.NLMSG_HDRLEN:size]
		switch {
		case kind == unix.NLMSG_DONE, kind == unix.NLMSG_ERROR:
			if code := int32(binary.NativeEndian.Uint32(body)); code < 0 {
				return true, unix.Errno(-code)
			}
			return true, nil
		case len(body) < diagMessageSize:
			return true, errBadDump
		}
		visit(parseSocket(body))
		batch = batch[min(len(batch), (size+unix.NLMSG_ALIGNTO-1)&^(unix.NLMSG_ALIGNTO-1)):]
	}
	return false, nil
}

// parseSocket reads a struct inet_diag_msg.
func parseSocket(message []byte) tcpSocket {
	addressAt := func(ip, port int) netip.AddrPort {
		address := netip.AddrFrom16([16]byte(message[ip:])).Unmap()
		if message[0] == unix.AF_INET {
			address = netip.AddrFrom4([4]byte(message[ip:]))
		}
		return netip.AddrPortFrom(address, binary.BigEndian.Uint16(message[port:]))
	}
	return tcpSocket{
		local: addressAt(8, 4), remote: addressAt(24, 6), listening: message[1] == unix.BPF_TCP_LISTEN,
		user: binary.NativeEndian.Uint32(message[64:]), inode: binary.NativeEndian.Uint32(message[68:]),
	}
}

// eachOwnSocket visits this process's sockets. It tries every descriptor, because listing /proc/self/fd would
// leave a directory entry for each in the container's kernel memory.
func eachOwnSocket(buffer []byte, visit func(fd int, inode uint32), yield func()) error {
	const descriptorsPerTurn = 256
	size, err := descriptorTableSize(buffer)
	if err != nil {
		return fmt.Errorf("read FDSize in /proc/self/status: %w", err)
	}
	var stat unix.Stat_t
	for fd := range size {
		if unix.Fstat(fd, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFSOCK {
			visit(fd, uint32(stat.Ino))
		}
		if fd%descriptorsPerTurn == descriptorsPerTurn-1 {
			yield()
		}
	}
	return nil
}

func descriptorTableSize(buffer []byte) (int, error) {
	fd, err := unix.Open("/proc/self/status", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	defer unix.Close(fd)
	n, err := unix.Read(fd, buffer)
	if err != nil {
		return 0, err
	}
	_, rest, _ := bytes.Cut(buffer[:n], []byte("\nFDSize:\t"))
	size, _, _ := bytes.Cut(rest, []byte("\n"))
	return strconv.Atoi(string(size))
}
