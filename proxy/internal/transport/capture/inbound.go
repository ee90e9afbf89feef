package capture

import (
	"context"
	"net"
	"net/netip"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// An inbound beat holds a port's number. Where it is sent says what becomes of that port if the beats stop.
var (
	failClosedAddress = netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 2}), spec.HeartbeatPort)
	failOpenAddress   = netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 3}), spec.HeartbeatPort)
)

// Inbound is the ports on which the sidecar takes the pod's inbound connections.
type Inbound struct {
	Ports []uint16
	// HasAccessList reports whether a port is to refuse connections while the sidecar is dead, rather than let them go
	// straight to the application. It is asked at each beat. Until the first beat every port fails closed.
	HasAccessList func(port uint16) bool
}

// Heartbeat keeps the inbound redirect in force until ctx ends, and then returns nil.
func (in Inbound) Heartbeat(ctx context.Context) error {
	return repeat(ctx, func(socket *net.UDPConn) {
		for _, port := range in.Ports {
			to := failOpenAddress
			if in.HasAccessList(port) {
				to = failClosedAddress
			}
			_, _ = socket.WriteToUDPAddrPort(portKey(port), to)
		}
	})
}
