package capture

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// HeartbeatTimeout is how long the redirect outlives the last beat.
const HeartbeatTimeout = time.Second

const beatInterval = HeartbeatTimeout / 4

var heartbeatAddress = netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), spec.HeartbeatPort)

// Heartbeat keeps the redirect in force until ctx ends, and then returns nil.
func Heartbeat(ctx context.Context) error {
	return repeat(ctx, func(socket *net.UDPConn) { _, _ = socket.WriteToUDPAddrPort(nil, heartbeatAddress) })
}

// repeat calls beat until ctx ends. A lost beat is made good by the next, and at worst lets connections go direct.
func repeat(ctx context.Context, beat func(*net.UDPConn)) error {
	// Nothing listens for beats, so a connected socket would fail every second send.
	socket, err := net.ListenUDP("udp4", &net.UDPAddr{IP: heartbeatAddress.Addr().AsSlice()})
	if err != nil {
		return fmt.Errorf("open the heartbeat socket: %w", err)
	}
	defer func() { _ = socket.Close() }()

	ticker := time.NewTicker(beatInterval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		beat(socket)
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
	}
	return nil
}
