package http2

import (
	"fmt"
	"sync/atomic"
	"testing"

	h2 "golang.org/x/net/http2"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
)

// leaveStreamIDs skips ahead, so that the connection that takes new calls has only n stream IDs left.
func leaveStreamIDs(x protocol.Exchange, n uint32) {
	s := x.(*call).session
	s.runLocked(func() {
		if u := s.primary.current; u != nil {
			u.lastID = max(u.lastID, lastUpstreamID-2*n)
		}
	})
}

func TestAnUpstreamOutOfStreamIDsIsReplaced(t *testing.T) {
	run(t, setup{serverSettings: maxStreamsSetting(2)}, func(_ *testing.T, r *fixture) {
		old := r.server
		first := r.startManualCall(1, rpc+" END")
		first.Send(protocol.Attempt{})
		first.finish()
		old.take()
		r.begin(3, rpc+" END")
		leaveStreamIDs(first.Exchange, 1)

		// Both of these wait for a stream slot, and only one can have an ID.
		r.client.headers(5, rpc+" END")
		r.client.headers(7, rpc)
		r.client.data(7, "early END")
		old.headers(1, ":status=200 END")
		old.expect(fmt.Sprintf("HEADERS %d %s END", lastUpstreamID, rpc))
		r.server = r.newServer()
		r.server.expect("HEADERS 1 "+rpc, "DATA 1 early END")

		r.server.headers(1, ":status=200 END")
		old.headers(3, ":status=200 END")
		old.expect()
		old.headers(lastUpstreamID, ":status=200 END")
		old.expect("GOAWAY 0 NO_ERROR", "CLOSED")
		const ok = " :status=200 END"
		r.client.expect("HEADERS 1"+ok, "HEADERS 7"+ok, "HEADERS 3"+ok, "HEADERS 5"+ok)
		r.expectUsable(9, 3)
	})
}

func TestNoGRPCCallFailsAsStreamIDsRunOut(t *testing.T) {
	r, listener := &recorder{}, listen(t)
	r.serveWith(func(x protocol.Exchange) {
		leaveStreamIDs(x, 20)
		forward(x, false)
	})
	serveGRPC(t, listener, &echo{})
	var dials, calls atomic.Int32
	address := startRelay(t, r, func() string {
		dials.Add(1)
		return listener.Addr().String()
	})
	callInParallel(t, dialGRPC(t, address), 8, 1000, func() bool { return calls.Add(1) <= 400 })
	if dials.Load() < 5 {
		t.Errorf("only %d connections were made", dials.Load())
	}
}

func TestTheClientsLastStreamIsServedAndTheClientSentAway(t *testing.T) {
	run(t, setup{}, func(_ *testing.T, r *fixture) {
		r.expectUsable(maxStreamID-2, 1)
		r.begin(maxStreamID, get+" END")
		r.client.expect(firstGoAway, "PING draining")
		r.client.ping(true, "draining")
		r.server.headers(3, ":status=200 END")
		r.client.expect(firstGoAway, fmt.Sprintf("HEADERS %d :status=200 END", maxStreamID))
	})
}

func TestARequestMayNotReuseAStreamID(t *testing.T) {
	run(t, setup{}, func(_ *testing.T, r *fixture) {
		r.expectUsable(maxStreamID-2, 1)
		r.client.headers(1, get+" END")
		r.client.expect(fmt.Sprintf("GOAWAY %d %v", maxStreamID-2, h2.ErrCodeProtocol), "CLOSED")
		r.server.expect("CLOSED")
	})
}
