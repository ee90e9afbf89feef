package capture

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// ErrNotRedirected means that the client dialled the listener itself. Relaying such a connection
// to its destination would loop.
var ErrNotRedirected = errors.New("the connection was made to the sidecar's own port, not redirected to it")

// OriginalDestination returns the address that the client of the accepted socket fd dialled.
// ipv6 is the socket's own family, whatever its client's.
func OriginalDestination(fd int, ipv6 bool) (netip.AddrPort, error) {
	var destination netip.AddrPort
	var err error
	if ipv6 {
		destination, err = originalIPv6(fd)
	}
	if !ipv6 || errors.Is(err, unix.ENOENT) {
		destination, err = originalIPv4(fd)
	}
	switch {
	case errors.Is(err, unix.ENOENT), err == nil && isOwnListener(fd, destination):
		return netip.AddrPort{}, ErrNotRedirected
	case err != nil:
		return netip.AddrPort{}, fmt.Errorf("read the original destination: %w", err)
	}
	return destination, nil
}

func isOwnListener(fd int, destination netip.AddrPort) bool {
	if destination.Port() != spec.InboundPort {
		return destination.Addr().IsLoopback()
	}
	switch local, _ := unix.Getsockname(fd); local := local.(type) {
	case *unix.SockaddrInet4:
		return local.Port == spec.InboundPort
	case *unix.SockaddrInet6:
		return local.Port == spec.InboundPort
	}
	return true
}

// x/sys has no getsockopt for a socket address, so these two borrow calls whose results are large enough.

func originalIPv4(fd int) (netip.AddrPort, error) {
	result, err := unix.GetsockoptIPv6Mreq(fd, unix.SOL_IP, unix.SO_ORIGINAL_DST)
	if err != nil {
		return netip.AddrPort{}, err
	}
	sockaddr := result.Multiaddr
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte(sockaddr[4:8])), binary.BigEndian.Uint16(sockaddr[2:4])), nil
}

func originalIPv6(fd int) (netip.AddrPort, error) {
	// IP6T_SO_ORIGINAL_DST has the same number as SO_ORIGINAL_DST.
	result, err := unix.GetsockoptIPv6MTUInfo(fd, unix.SOL_IPV6, unix.SO_ORIGINAL_DST)
	if err != nil {
		return netip.AddrPort{}, err
	}
	var port [2]byte
	binary.NativeEndian.PutUint16(port[:], result.Addr.Port)
	return netip.AddrPortFrom(netip.AddrFrom16(result.Addr.Addr), binary.BigEndian.Uint16(port[:])), nil
}
