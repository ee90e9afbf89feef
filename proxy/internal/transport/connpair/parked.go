package connpair

import (
	"net/netip"
	"slices"

	"github.com/fusebox-operator/fusebox/proxy/internal/transport/socket"
)

// maxParked bounds the idle upstream connections that a link keeps when its calls go to several addresses.
const maxParked = 16

type parked struct {
	to   netip.AddrPort
	conn *socket.Conn
}

// Retarget makes to the destination, for a client that names one in each request.
func (l *Pair) Retarget(to netip.AddrPort) {
	if l.destination = to; to != l.dial.to {
		l.switchTo(to)
	}
}

// switchTo sets the upstream connection aside, if it is idle, and takes up the one to another address, if there is one.
func (l *Pair) switchTo(to netip.AddrPort) {
	if up := &l.Upstream; l.dial.state == connected && len(up.Held()) == 0 && !up.ended && !up.shut {
		l.parked = append(l.parked, parked{l.dial.to, up.conn})
		up.conn = nil
	}
	l.DropUpstream()
	l.dial.to = to

	l.parked = slices.DeleteFunc(l.parked, func(p parked) bool {
		switch {
		case p.conn.Readable(): // The server has closed it, or is about to.
			p.conn.Close()
		case p.to == to:
			l.Upstream.conn, l.dial.state, l.dial.reused = p.conn, connected, true
		default:
			return false
		}
		return true
	})
	if len(l.parked) > maxParked {
		l.parked[0].conn.Close()
		l.parked = slices.Delete(l.parked, 0, 1)
	}
}
