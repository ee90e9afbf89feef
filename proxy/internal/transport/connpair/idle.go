package connpair

import (
	"net/netip"
	"slices"

	"github.com/fusebox-operator/fusebox/proxy/internal/memory"
	"github.com/fusebox-operator/fusebox/proxy/internal/transport/socket"
)

// maxIdle bounds the idle upstream connections that a pair keeps when its calls go to several addresses.
const maxIdle = 16

type idleConn struct {
	to   netip.AddrPort
	conn *socket.Conn
}

// Retarget makes to the destination, for a client that names one in each request.
func (p *Pair) Retarget(to netip.AddrPort) {
	if p.destination = to; to != p.dial.to {
		p.switchTo(to)
	}
}

// switchTo sets the upstream connection aside, if it is idle, and takes up the one to another address, if there is one.
func (p *Pair) switchTo(to netip.AddrPort) {
	up := &p.Upstream
	reusable := len(up.Held()) == 0 && !up.ended && !up.shut
	if p.dial.state == connected && reusable && !memory.Grow.Reached() {
		p.idle = append(p.idle, idleConn{p.dial.to, up.conn})
		up.conn = nil
	}
	p.DropUpstream()
	p.dial.to = to

	p.idle = slices.DeleteFunc(p.idle, func(idle idleConn) bool {
		switch {
		case idle.conn.Readable(): // The server has closed it, or is about to.
			idle.conn.Close()
		case idle.to == to:
			p.Upstream.conn = idle.conn
			p.dial.state, p.dial.reused = connected, true
		default:
			return false
		}
		return true
	})
	if len(p.idle) > maxIdle {
		p.idle[0].conn.Close()
		p.idle = slices.Delete(p.idle, 0, 1)
	}
}
