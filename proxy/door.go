package proxy

import (
	"net/netip"

	"github.com/fusebox-operator/fusebox/proxy/internal/transport/connpair"
)

// door is one kind of listener: how its connections find their destination and their router.
type door struct {
	// arrive looks at an accepted socket, and refuses it with an error. Accepting waits for it, so it must not block.
	arrive func(fd int, listener netip.AddrPort) (arrival, error)
	// serve sees a connection to its end, on a goroutine of its own. The server closes l.
	serve func(l *connpair.Pair, a arrival)
	room  *room
}

// arrival is what is known of a connection before it has said anything.
type arrival struct {
	to netip.AddrPort
	// from is set for an inbound connection.
	from netip.Addr
	// privileged lets the connection use its room's reserve.
	privileged bool
}

// destinationFinder says where an accepted socket was going.
type destinationFinder func(fd int, listener netip.AddrPort) (netip.AddrPort, error)

// outboundDoor takes the application's own connections.
func (s *Server) outboundDoor(destinationOf destinationFinder) door {
	return door{
		arrive: func(fd int, listener netip.AddrPort) (arrival, error) {
			to, err := destinationOf(fd, listener)
			return arrival{to: to}, err
		},
		serve: func(l *connpair.Pair, _ arrival) { s.serveOutbound(l) },
		room:  s.outbound,
	}
}

// serveOutbound relays a connection under the policy of its destination.
func (s *Server) serveOutbound(l *connpair.Pair) {
	destination := s.table.Open(l.Destination())
	defer destination.Close()
	(&connection{server: s, link: l, router: destination}).serve()
}
