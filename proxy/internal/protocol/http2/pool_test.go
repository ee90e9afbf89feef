package http2

import (
	"context"
	"fmt"
	"net/netip"
	"testing"
	"time"

	h2 "golang.org/x/net/http2"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
)

// sendTo makes a call to another address, and leaves the relay to forward its answer.
func (r *fixture) sendTo(id uint32, to netip.AddrPort) {
	r.t.Helper()
	x := r.startManualCall(id, rpc+" END")
	x.Send(protocol.Attempt{To: to})
	x.finish()
}

func maxStreamsSetting(n uint32) []h2.Setting {
	return []h2.Setting{{ID: h2.SettingMaxConcurrentStreams, Val: n}}
}

func TestConnectionsToOtherAddressesAreReusedAndTheLongestIdleIsClosed(t *testing.T) {
	run(t, setup{}, func(t *testing.T, r *fixture) {
		id, servers := uint32(1), map[uint16]*rawPeer{}
		callPod := func(n uint16, serverID uint32) {
			t.Helper()
			r.sendTo(id, pod(n))
			if serverID == 1 {
				servers[n] = r.newServer()
			}
			expectEqual(t, "address", servers[n].address, pod(n))
			servers[n].expect(fmt.Sprintf("HEADERS %d %s END", serverID, rpc))
			servers[n].headers(serverID, ":status=200 END")
			r.client.expect(fmt.Sprintf("HEADERS %d :status=200 END", id))
			id += 2
		}
		for n := range uint16(maxIdle) {
			callPod(n+1, 1)
		}
		callPod(1, 3)
		callPod(maxIdle+1, 1)
		servers[2].expect("GOAWAY 0 NO_ERROR", "CLOSED")
		callPod(1, 5)
		callPod(2, 1)
		r.sendTo(id, destination)
		r.server.expect("HEADERS 1 " + rpc + " END")
	})
}

func TestAFailureAtAnotherAddressDoesNotSendTheClientAway(t *testing.T) {
	unavailable := func(id int, err error) string {
		return fmt.Sprintf("HEADERS %d %s grpc-status=14 grpc-message=%v END", id, grpcHead, err)
	}
	run(t, setup{}, func(_ *testing.T, r *fixture) {
		time.Sleep(reconnectAfter)
		r.sendTo(1, elsewhere)
		r.client.must(r.newServer().conn.Close())
		r.client.expect(unavailable(1, protocol.ErrUpstreamClosed))

		r.sendTo(3, elsewhere)
		r.client.must(r.newServer().WriteGoAway(0, h2.ErrCodeNo, nil))
		r.client.expect("RST 3 REFUSED_STREAM")

		r.sendTo(5, elsewhere)
		silent := r.newServer()
		r.client.ping(false, "is alive")
		r.client.expect("PONG is alive")
		silent.expect("HEADERS 1 "+rpc+" END", "PING is alive")
		time.Sleep(pingTimeout)
		r.client.expect(unavailable(5, protocol.ErrUpstreamClosed))

		r.onDial(func(context.Context) error { return protocol.ErrConnectFailed })
		r.sendTo(7, elsewhere)
		r.client.expect(unavailable(7, protocol.ErrConnectFailed))
		r.expectUsable(9, 1)
	})
}

func TestConnectionsAreBounded(t *testing.T) {
	run(t, setup{}, func(_ *testing.T, r *fixture) {
		r.onDial(func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() })
		for n := range uint16(maxConnections - 1) {
			r.sendTo(2*uint32(n)+1, pod(n+1))
		}
		r.client.expect()
		x := r.startManualCall(9001, get+" END")
		x.Send(protocol.Attempt{To: pod(maxConnections)})
		x.expectError(protocol.ErrNoResources)
		r.expectUsable(9003, 1)
	})
}

func TestFreshCallsInBulkShareTheNewestConnection(t *testing.T) {
	run(t, setup{noUpstream: true}, func(_ *testing.T, r *fixture) {
		r.fresh.Store(true)
		for i := range uint32(maxPerAddress) {
			r.client.headers(2*i+1, rpc)
			r.server = r.newServer()
		}
		r.server.take()
		r.expectUsable(99, 3)

		// Calls that never end would otherwise keep every later probe on one pod.
		time.Sleep(reconnectAfter)
		r.begin(101, rpc)
		r.client.expect(firstGoAway, "PING draining")
	})
}

func TestAFreshConnectionThatNeverSendsSettingsHoldsUpNoOtherCall(t *testing.T) {
	run(t, setup{}, func(_ *testing.T, r *fixture) {
		r.expectUsable(1, 1)
		r.dialledSendNoSettings.Store(true)
		x := r.startManualCall(3, get+" END")
		x.Send(protocol.Attempt{Fresh: true})
		mute := r.newServer()
		r.expectUsable(5, 3)
		x.Reply(protocol.Answer{Refusal: circuitOpen})
		mute.expect("GOAWAY 0 NO_ERROR", "CLOSED")
		r.expectUsable(7, 5)
	})
}

func TestAnEnforcedPolicySeesCallsBeyondTheServersLimit(t *testing.T) {
	run(t, setup{serverSettings: maxStreamsSetting(2)}, func(t *testing.T, r *fixture) {
		r.passive.Store(true)
		r.begin(1, rpc)
		expectEqual(t, "the limit while passive", r.client.setting(h2.SettingMaxConcurrentStreams), 2)
		r.passive.Store(false)
		r.begin(3, rpc)
		expectEqual(t, "the limit", r.client.setting(h2.SettingMaxConcurrentStreams), maxStreams)

		x := r.startManualCall(5, rpc)
		x.Send(protocol.Attempt{})
		_, err := x.Await(time.Second, nil)
		expectError(t, err, protocol.ErrPending)
		x.Reply(protocol.Answer{Refusal: circuitOpen})
		r.fresh.Store(true)
		r.client.headers(7, rpc)
		r.newServer().expect("HEADERS 1 " + rpc)
		r.server.expect()
	})
}

func TestHTTPCallsOverflowToAnotherConnection(t *testing.T) {
	run(t, setup{serverSettings: maxStreamsSetting(2)}, func(_ *testing.T, r *fixture) {
		r.begin(1, get+" END")
		r.begin(3, get+" END")
		r.client.headers(5, get+" END")
		second := r.newServer()
		r.client.headers(7, get+" END")
		second.expect("HEADERS 1 "+get+" END", "HEADERS 3 "+get+" END")

		r.server.headers(1, ":status=204 END")
		r.client.take()
		r.expectUsable(9, 5) // The first has a slot again, so nothing is dialled.
	})
}

func TestQueuedUploadsNeverStarveOneThatCanMove(t *testing.T) {
	run(t, setup{serverSettings: maxStreamsSetting(1)}, func(t *testing.T, r *fixture) {
		r.begin(1, rpc)
		held := 0
		for id := uint32(3); id < 600; id += 2 {
			r.client.headers(id, rpc)
			held += r.client.fill(id)
		}
		expectEqual(t, "within the bound", held <= maxQueuedUploads, true)
		expectEqual(t, "bytes sent", r.client.fill(1), defaultWindow)
		for id := uint32(1); id < 599; id += 2 {
			r.client.must(r.client.WriteRSTStream(id, h2.ErrCodeCancel))
		}
		expectEqual(t, "the initial window", r.client.setting(h2.SettingInitialWindowSize), defaultWindow)
		expectEqual(t, "bytes sent by the last", r.client.fill(599), defaultWindow)
	})
}
