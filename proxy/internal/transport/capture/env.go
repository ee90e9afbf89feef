package capture

import (
	"context"
	"fmt"
	"net"
	"time"
)

// awaitSidecar is all that env capture needs before the application starts: the sidecar beats only once it
// listens and has tried for its rules. It returns why the application must not start yet, or "".
func awaitSidecar(ctx context.Context, limit time.Duration) (problem string) {
	socket, err := net.ListenUDP("udp4", net.UDPAddrFromAddrPort(heartbeatAddress))
	if err != nil {
		return fmt.Sprintf("The sidecar's heartbeat cannot be heard (%v), so the pod is not started. Free that port.", err)
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = socket.Close() })
	if _, err := socket.Read(make([]byte, 1)); err != nil {
		return fmt.Sprintf("The sidecar sent no heartbeat within %s, so the pod is not started: with env capture its calls would fail. "+
			"Read the log of container fusebox-proxy.", limit)
	}
	return ""
}
