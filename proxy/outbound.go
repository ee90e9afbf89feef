package proxy

import (
	"net/netip"

	"github.com/fusebox-operator/fusebox/proxy/internal/transport/connpair"
)

// outboundAcceptor takes the application's own connections.
func (s *Server) outboundAcceptor(destinationOf destinationFinder) acceptor {
	return acceptor{
		inspect: func(fd int, listener netip.AddrPort) (accepted, error) {
			to, err := destinationOf(fd, listener)
			return accepted{to: to}, err
		},
		serve:   func(pair *connpair.Pair, _ accepted) { s.serveOutbound(pair) },
		limiter: s.outbound,
	}
}

// serveOutbound relays a connection under the policy of its destination.
func (s *Server) serveOutbound(pair *connpair.Pair) {
	destination := s.table.Open(pair.Destination())
	defer destination.Close()
	pair.OnDialFailure(s.onDialFailure)
	if host := s.hostWithAlternatives(pair, destination); host != nil && wantsHost(pair, host) {
		tryAlternatives(pair, destination, host)
	}
	(&connection{server: s, pair: pair, router: destination, onDetected: destination.Saw}).serve()
}
