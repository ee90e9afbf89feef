package proxy

import (
	"net/netip"

	"github.com/fusebox-operator/fusebox/proxy/internal/transport/connpair"
)

// acceptor is one kind of listener: how its connections find their destination and their router.
type acceptor struct {
	// inspect looks at an accepted socket, and refuses it with an error. Accepting waits for it, so it must not block.
	inspect func(fd int, listener netip.AddrPort) (accepted, error)
	// serve sees a connection to its end, on a goroutine of its own. The server closes the pair.
	serve   func(pair *connpair.Pair, a accepted)
	limiter *connLimiter
}

// accepted is what is known of a connection before its first byte.
type accepted struct {
	to netip.AddrPort
	// from is set for an inbound connection.
	from netip.Addr
	// privileged lets the connection use its limiter's reservedConnections.
	privileged bool
}

// destinationFinder says where an accepted socket was going.
type destinationFinder func(fd int, listener netip.AddrPort) (netip.AddrPort, error)
