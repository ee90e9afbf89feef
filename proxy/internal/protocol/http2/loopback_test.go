package http2

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"testing"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
)

func listen(t testing.TB) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener
}

// startRelay serves connections on loopback until the test ends, and returns its address.
func startRelay(t testing.TB, router protocol.Router, upstream func() string) string {
	listener := listen(t)
	dial := func(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
		address := to.String()
		if !to.IsValid() {
			address = upstream()
		}
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return nil, errors.Join(protocol.ErrConnectFailed, err)
		}
		return conn, nil
	}
	var sessions sync.WaitGroup
	sessions.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			sessions.Go(func() {
				Serve(t.Context(), Config{Client: client, Dial: dial, Router: router, OnPanic: failOnPanic(t)})
			})
		}
	})
	t.Cleanup(func() {
		listener.Close()
		sessions.Wait()
	})
	return listener.Addr().String()
}
