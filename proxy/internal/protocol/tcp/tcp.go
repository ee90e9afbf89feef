// Package tcp presents a whole connection as one call, which succeeds on connecting.
//
// It only judges: no byte passes until Admit has returned, and its caller then splices the link. A refusal can be
// said only with a reset. What a filter takes for the connection, such as a permit, it keeps through Hold.
package tcp

import (
	"errors"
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
	link                     *connpair.Pair
	kind                     protocol.Kind
	request                  protocol.Request
	waited                   time.Duration
	sent, committed, refused bool
}

func (x *exchange) Info() protocol.Info {
	return protocol.Info{Kind: x.kind, Destination: x.link.Destination()}
}

func (x *exchange) Request() *protocol.Request { return &x.request }

func (x *exchange) Hold(release func()) { x.link.Hold(release) }

func (x *exchange) Wait(ready <-chan struct{}, limit time.Duration) error {
	// A client that wrote and closed has not given up, but one that closed without a word has.
	x.link.Client.Fill()
	err := x.link.Wait(ready, limit, len(x.link.Client.Held()) == 0)
	x.refused = x.refused || errors.Is(err, protocol.ErrCallerLeft)
	return err
}

// Suspend has nothing to stop: no byte is forwarded until Serve returns, so the call needs no retaining either.
func (x *exchange) Suspend() protocol.Replay {
	return protocol.Replay{Replayable: !x.committed, Untouched: true}
}

func (x *exchange) Send(attempt protocol.Attempt) {
	if x.committed {
		return
	}
	if x.sent {
		x.link.DropUpstream()
	}
	x.sent, x.waited = true, 0
	x.link.DialFor(attempt)
}

// Await sees the dial through even if the client has closed, since one that writes and closes at once has not given up.
func (x *exchange) Await(limit time.Duration, _ protocol.UploadWatcher) (protocol.Outcome, error) {
	err := x.awaitDial(limit)
	return protocol.Outcome{Waited: x.waited}, err
}

func (x *exchange) awaitDial(limit time.Duration) error {
	l := x.link
	for {
		if connected, err := l.Connected(); connected || err != nil {
			return err
		}
		now := uptime.Now()
		x.waited = now - l.DialStarted()
		switch {
		case l.Client.Failed():
			return protocol.ErrCallerLeft
		case x.waited >= limit:
			return protocol.ErrPending
		}
		l.PauseUntil(false, now, uptime.After(l.DialStarted(), limit))
	}
}

func (x *exchange) Response() *protocol.Response { return &protocol.Response{Length: -1} }

// Relay has nothing to wait for, because the bytes flow after Serve returns. There is no body, so a copy is always lost.
func (x *exchange) Relay(delivery protocol.Delivery) (protocol.Outcome, error) {
	if delivery.Copy != nil {
		delivery.Copy.Release()
	}
	if delivery.CopyOnly {
		return protocol.Outcome{}, protocol.ErrTooLarge
	}
	x.committed = true
	return protocol.Outcome{}, nil
}

func (x *exchange) Reply(protocol.Answer) {
	if !x.committed {
		x.committed, x.refused = true, true
	}
}
