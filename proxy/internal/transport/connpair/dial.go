package connpair

import (
	"cmp"
	"errors"
	"net/netip"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/internal/transport/socket"
	"github.com/fusebox-operator/fusebox/proxy/internal/uptime"
)

type dialState uint8

const (
	notDialled dialState = iota
	dialing
	connected
	dialFailed
)

type dial struct {
	to                netip.AddrPort
	state             dialState
	started, deadline time.Duration
	conn              *socket.Conn
	err               error
	reused            bool
}

// Dial starts connecting, unless that has been done.
func (l *Pair) Dial() {
	d := &l.dial
	if d.state != notDialled {
		return
	}
	d.state, d.started, d.deadline = dialing, uptime.Now(), uptime.Never
	var err error
	if d.conn, err = l.poller.Dial(d.to, l.waiter); err != nil {
		d.state, d.err = dialFailed, DialFault(err)
	}
}

// Reach is Dial on the terms of a call.
func (l *Pair) Reach(attempt protocol.Attempt) {
	if to := cmp.Or(attempt.To, l.destination); to != l.dial.to {
		l.switchTo(to)
	}
	if attempt.Fresh && l.dial.reused {
		l.DropUpstream()
	}
	l.Dial()
	if attempt.ConnectTimeout > 0 {
		l.dial.deadline = l.dial.started + attempt.ConnectTimeout
	}
}

// DialFault names a failed dial as package call does.
func DialFault(err error) error {
	if socket.Exhausted(err) {
		return protocol.ErrNoResources
	}
	return protocol.ErrConnectFailed
}

// Connected reports whether there is an upstream connection, or why the dial failed.
func (l *Pair) Connected() (bool, error) {
	d := &l.dial
	if d.state == dialing {
		switch err := d.conn.Connected(); {
		case err == nil:
			d.state, l.Upstream.conn, d.conn = connected, d.conn, nil
		case !errors.Is(err, socket.ErrNotReady):
			d.giveUp(DialFault(err))
		case uptime.Now() >= d.deadline:
			d.giveUp(protocol.ErrConnectTimeout)
		}
	}
	return d.state == connected, d.err
}

func (d *dial) giveUp(err error) {
	d.conn.Close()
	d.state, d.conn, d.err = dialFailed, nil, err
}

// AwaitDial blocks, for d at most, while a dial is under way.
func (l *Pair) AwaitDial(d time.Duration) {
	for deadline := uptime.Now() + d; ; {
		now := uptime.Now()
		if _, _ = l.Connected(); l.dial.state != dialing || l.Client.Failed() || now >= deadline {
			return
		}
		l.PauseUntil(false, now, deadline)
	}
}

// DialStarted returns when the present upstream connection was dialled.
func (l *Pair) DialStarted() time.Duration { return l.dial.started }

// MarkReused notes that the upstream connection has carried a call or has sat idle, so that the server may close it
// at any moment without being at fault. A dial that has not succeeded is dropped: the next call makes its own.
func (l *Pair) MarkReused() {
	if l.dial.state == connected {
		l.dial.reused = true
	} else {
		l.DropUpstream()
	}
}

// Reused reports whether MarkReused was called for the present upstream connection.
func (l *Pair) Reused() bool { return l.dial.reused }

// DropStale forgets an upstream that failed or closed while a call waited to be sent, so that the call dials again.
func (l *Pair) DropStale() {
	_, err := l.Connected()
	if l.Upstream.Fill(); err != nil || l.Upstream.ended {
		l.DropUpstream()
	}
}

// DropUpstream closes the upstream connection, or ends the dial. Its held bytes are lost.
func (l *Pair) DropUpstream() {
	if l.dial.conn != nil {
		l.dial.conn.Close()
	}
	l.Upstream.close(false)
	l.dial = dial{to: l.dial.to}
}
