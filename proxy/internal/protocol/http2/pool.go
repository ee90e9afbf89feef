package http2

import (
	"net/netip"
	"slices"

	h2 "golang.org/x/net/http2"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
)

// pool is a session's connections to one address.
type pool struct {
	session *session
	address netip.AddrPort
	// current takes new calls. It is nil when the next call must dial.
	current *upstream
	dial    *dial
	// size counts the connections and the dial. candidates counts those that will replace current once their SETTINGS come.
	size, candidates int
}

// isPrimary reports whether the client dialled this address. Only that server's SETTINGS and GOAWAY are passed on to it.
func (p *pool) isPrimary() bool { return p == &p.session.primary }

func (s *session) poolFor(address netip.AddrPort) *pool {
	if !address.IsValid() || address == s.primary.address {
		return &s.primary
	}
	if p := s.otherPools[address]; p != nil {
		return p
	}
	return &pool{session: s, address: address}
}

// resize counts a connection in or out. The session remembers only the addresses that have one.
func (p *pool) resize(by int) {
	s := p.session
	p.size += by
	s.connections += by
	switch {
	case p.isPrimary():
	case p.size == 0:
		delete(s.otherPools, p.address)
	default:
		s.otherPools[p.address] = p
	}
}

// canGrow reports whether an optional connection may be added. Half of maxConnections is kept for those that calls need.
func (p *pool) canGrow() bool {
	return p.size < maxPerAddress && p.session.connections < maxConnections/2
}

// assign gives a call to a connection, or queues it for a dial.
func (s *session) assign(c *call) {
	p := s.poolFor(c.options.To)
	u := p.current
	switch {
	case u != nil && (!c.options.Fresh || !u.used):
		u.addCall(&c.server)
	case p.dial != nil, u == nil && s.canConnect():
		p.awaitDial(c)
	case u == nil:
		c.onUpstreamLost(protocol.ErrNoResources)
	case p.canGrow():
		p.forgetSpares()
		p.awaitDial(c)
	default:
		// The newest connection is the nearest to a fresh one. If it is old, calls that never end hold the others,
		// and only a new session can reach another pod.
		if p.isPrimary() && s.now()-u.openedAt >= reconnectAfter {
			s.startDrain(h2.ErrCodeNo, nil)
		}
		u.addCall(&c.server)
	}
}

// promote makes u the connection for new calls. The one before it closes when its calls are done.
func (p *pool) promote(u *upstream) {
	previous := p.current
	p.current, u.spare = u, false
	if previous != nil {
		previous.leaveIdle()
		u.addCalls(&previous.waiting)
		previous.dispatch()
	}
}

// dispatch lets calls that wait for a stream slot try again for another connection.
func (p *pool) dispatch() {
	if p.current != nil {
		p.current.dispatch()
	}
}

// overflow finds more stream slots for a client that is not told the server's limit. Told it, an HTTP client
// would have opened another connection, and a gRPC client would have queued its calls as they queue here.
func (p *pool) overflow() {
	s, full := p.session, p.current
	if !s.enforcing || full.waiting[0].call.request.isGRPC {
		return
	}
	for _, u := range s.upstreams {
		otherSpare := u.pool == p && u != full && u.spare
		if otherSpare && u.out.state == writeOpen && u.hasSlot() {
			full.spare = true
			p.promote(u)
			return
		}
	}
	if p.dial == nil && p.candidates == 0 && p.canGrow() {
		full.spare = true
		p.awaitDial(full.waiting.pop().call)
	}
}

// forgetSpares keeps calls from returning to older connections, which a fresh attempt suspects of leading to a bad pod.
func (p *pool) forgetSpares() {
	for _, u := range p.session.upstreams {
		u.spare = u.spare && u.pool != p
	}
}

// becomeIdle keeps a connection for later calls, at the cost of the one that has been idle longest.
func (u *upstream) becomeIdle() {
	s := u.session
	if u.idle || u.pool.isPrimary() {
		return
	}
	u.idle = true
	if s.idleUpstreams = append(s.idleUpstreams, u); len(s.idleUpstreams) > maxIdle {
		oldest := s.idleUpstreams[0]
		oldest.leaveIdle()
		oldest.pool.current = nil
		oldest.dispatch()
	}
}

func (u *upstream) leaveIdle() {
	if s := u.session; u.idle {
		i := slices.Index(s.idleUpstreams, u)
		u.idle, s.idleUpstreams = false, slices.Delete(s.idleUpstreams, i, i+1)
	}
}
