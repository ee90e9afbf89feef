package proxy

import (
	"net/netip"

	"github.com/fusebox-operator/fusebox/proxy/internal/discovery/targets"
	"github.com/fusebox-operator/fusebox/proxy/internal/transport/connpair"
	"github.com/fusebox-operator/fusebox/proxy/internal/transport/forward"
)

// forwardDoor takes the connections of an application that has the sidecar as its HTTP proxy.
// It would relay for anyone, so it belongs on loopback.
func (s *Server) forwardDoor(names *forward.DNSCache, skips func(netip.AddrPort) bool) door {
	proxy := &forward.Proxy{Table: s.table, DNS: names, Skips: skips}
	return door{
		arrive: func(int, netip.AddrPort) (arrival, error) { return arrival{}, nil },
		serve: func(l *connpair.Pair, _ arrival) {
			proxy.Serve(l, func(d *targets.Destination) { (&connection{server: s, link: l, router: d}).serve() })
		},
		room: s.outbound,
	}
}
