package proxy

import (
	"net/netip"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/discovery/targets"
	"github.com/fusebox-operator/fusebox/proxy/internal/transport/connpair"
)

const (
	// A host's other addresses are tried for this long, and only so many of them. No timeout runs meanwhile.
	alternativesTimeout = time.Second
	maxAlternatives     = 8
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
	s.tryAlternatives(pair, destination)
	(&connection{server: s, pair: pair, router: destination, onDetected: destination.Saw}).serve()
}

// tryAlternatives does for a client what it would have done if its connect to one of a host's addresses had failed.
func (s *Server) tryAlternatives(pair *connpair.Pair, destination *targets.Destination) {
	dialled := pair.Destination()
	host := s.table.HostAt(dialled.Addr())
	if host == nil || len(host.Addresses) == 1 || !destination.NeedsHost() {
		return
	}
	// A half-open circuit is dialled too, since a probe that met the dead address would open it again.
	if target := destination.Target([]byte(host.Name)); target != nil && !target.RefusesConnections() {
		pair.DialAny(alternativesTo(dialled, host), alternativesTimeout)
	}
}

func alternativesTo(dialled netip.AddrPort, host *targets.Host) (alternatives []netip.AddrPort) {
	for _, ip := range host.Addresses {
		if ip != dialled.Addr() && len(alternatives) < maxAlternatives {
			alternatives = append(alternatives, netip.AddrPortFrom(ip, dialled.Port()))
		}
	}
	return alternatives
}
