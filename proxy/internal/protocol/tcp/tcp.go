// Package tcp presents a whole connection as one call, which succeeds on connecting.
//
// It only judges: no byte passes until Admit has returned, and its caller then splices the link. A refusal can be
// said only with a reset. What a filter takes for the connection, such as a permit, it keeps through protocol.Holder.
package tcp

import (
	"errors"
	"net/netip"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/internal/transport/connpair"
	"github.com/fusebox-operator/fusebox/proxy/internal/uptime"
)

// Admit has handler judge the connection, and reports whether it may go on. A refused one is reset when l closes.
// A nil handler admits everything.
func Admit(l *connpair.Pair, handler protocol.Handler, kind protocol.Kind) bool {
	if handler == nil {
		return true
	}
	x := &exchange{link: l, kind: kind}
	handler.Serve(x)
	if x.refused {
		l.Reset()
	}
	return !x.refused
}

type exchange struct {
	link          *connpair.Pair
	kind          protocol.Kind
	request       protocol.Request
	waited        time.Duration
	sent, refused bool
}

func (x *exchange) Kind() protocol.Kind { return x.kind }

func (x *exchange) Destination() netip.AddrPort { return x.link.Destination() }

func (x *exchange) Request() *protocol.Request { return &x.request }

func (x *exchange) Hold(release func()) { x.link.Hold(release) }

func (x *exchange) Wait(ready <-chan struct{}, limit time.Duration) error {
	// A client that wrote and closed has not given up, but one that closed without a word has.
	x.link.Client.Fill()
	err := x.link.Wait(ready, limit, len(x.link.Client.Held()) == 0)
	x.refused = x.refused || errors.Is(err, protocol.ErrCallerLeft)
	return err
}

// No byte is forwarded until the call has been judged, so there is nothing to retain and it can always be sent again.

func (x *exchange) Retain()          {}
func (x *exchange) Replayable() bool { return true }
func (x *exchange) Untouched() bool  { return true }

func (x *exchange) Send(attempt protocol.Attempt) {
	if x.sent {
		x.link.DropUpstream()
	}
	x.sent, x.waited = true, 0
	x.link.DialFor(attempt)
}

// Await sees the dial through even if the client has closed, since one that writes and closes at once has not given up.
func (x *exchange) Await(limit time.Duration) (protocol.Status, error) {
	l := x.link
	for {
		if connected, err := l.Connected(); connected || err != nil {
			return protocol.Status{}, err
		}
		now := uptime.Now()
		x.waited = now - l.DialStarted()
		switch {
		case l.Client.Failed():
			return protocol.Status{}, protocol.ErrCallerLeft
		case x.waited >= limit:
			return protocol.Status{}, protocol.ErrPending
		}
		l.PauseUntil(false, now, uptime.After(l.DialStarted(), limit))
	}
}

// Relay has nothing to wait for: the bytes flow after the call has been counted.
func (x *exchange) Relay([]protocol.Field) (protocol.Status, error) { return protocol.Status{}, nil }

// A connection has no response to share, so a copy of it is always lost.

func (x *exchange) Response() *protocol.Response { return &protocol.Response{Length: -1} }

func (x *exchange) Tee(into *protocol.Copy) (protocol.Status, error) {
	into.Release()
	return x.Relay(nil)
}

func (x *exchange) Collect(*protocol.Copy, time.Duration) error { return protocol.ErrTooLarge }

func (x *exchange) Reply(protocol.Refusal) { x.refused = true }

func (x *exchange) Respond(*protocol.Response) { x.refused = true }

func (x *exchange) Waited() time.Duration { return x.waited }
