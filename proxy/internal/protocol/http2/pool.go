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
	// size counts the connections and the dial, and candidates those that will replace current once they greet.
	size, candidates int
}

// isHome is whether the address is the one that the client dialled. Only that server's news is passed on to it.
func (p *pool) isHome() bool { return p == &p.session.home }

func (s *session) poolFor(address netip.AddrPort) *pool {
	if !address.IsValid() || address == s.home.address {
		return &s.home
	}
	if p := s.away[address]; p != nil {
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
	case p.isHome():
	case p.size == 0:
		delete(s.away, p.address)
	default:
		s.away[p.address] = p
	}
}

// hasRoom is whether a connection may be added that calls could do without. Half the session's bound is kept for those they need.
func (p *pool) hasRoom() bool {
	return p.size < maxPerAddress && p.session.connections < maxConnections/2
}

// place finds a call its connection.
func (s *session) place(st *stream) {
	p := s.poolFor(st.way.To)
	u := p.current
	switch {
	case u != nil && (!st.way.Fresh || !u.used):
		u.take(&st.server)
	case p.dial != nil || u == nil && s.connections < maxConnections:
		p.awaitDial(st)
	case u == nil:
		st.loseServer(protocol.ErrNoResources)
	case p.hasRoom():
		p.forgetSpares()
		p.awaitDial(st)
	default:
		// The newest connection is the nearest to a fresh one. If it is old, calls that never end hold the others,
		// and only a new session can reach another pod.
		if p.isHome() && s.now()-u.opened >= resolveAgainAfter {
			s.leave(h2.ErrCodeNo, nil)
		}
		u.take(&st.server)
	}
}

// promote makes u the connection for new calls. The one before it closes when its calls are done.
func (p *pool) promote(u *upstream) {
	previous := p.current
	p.current, u.spare = u, false
	if previous != nil {
		previous.leaveIdle()
		u.takeAll(&previous.waiting)
		previous.advance()
	}
}

// advance lets calls that wait for a stream slot try again for another connection.
func (p *pool) advance() {
	if p.current != nil {
		p.current.advance()
	}
}

// overflow finds more stream slots for a client that is not told the server's limit. Told it, an HTTP client
// would have opened another connection, and a gRPC client would have queued its calls as they queue here.
func (p *pool) overflow() {
	s, full := p.session, p.current
	if !s.enforcing || full.waiting[0].stream.request.isGRPC {
		return
	}
	for _, u := range s.upstreams {
		if u.pool == p && u != full && u.spare && u.out.state == accepting && u.hasSlot() {
			full.spare = true
			p.promote(u)
			return
		}
	}
	if p.dial == nil && p.candidates == 0 && p.hasRoom() {
		full.spare = true
		p.awaitDial(full.waiting.next().stream)
	}
}

// forgetSpares keeps calls from going back to connections that a fresh attempt has cast doubt on.
func (p *pool) forgetSpares() {
	for _, u := range p.session.upstreams {
		u.spare = u.spare && u.pool != p
	}
}

// becomeIdle keeps a connection for later calls, at the cost of the one that has been idle longest.
func (u *upstream) becomeIdle() {
	s := u.session
	if u.idle || u.pool.isHome() {
		return
	}
	u.idle = true
	if s.idle = append(s.idle, u); len(s.idle) > maxIdle {
		oldest := s.idle[0]
		oldest.leaveIdle()
		oldest.pool.current = nil
		oldest.advance()
	}
}

func (u *upstream) leaveIdle() {
	if s := u.session; u.idle {
		i := slices.Index(s.idle, u)
		u.idle, s.idle = false, slices.Delete(s.idle, i, i+1)
	}
}
