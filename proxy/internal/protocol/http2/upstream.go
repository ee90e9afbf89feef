package http2

import (
	"errors"
	"net"
	"slices"
	"time"

	h2 "golang.org/x/net/http2"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
)

// upstream is a connection to a server.
type upstream struct {
	*peer
	pool   *pool
	opened time.Duration
	// waiting is the calls that wait for the server's SETTINGS, a stream slot or room to write.
	waiting line
	// used is whether a call has been given to it, and idle whether it is in the session's idle list.
	used, idle bool
	// candidate is one that is to take the pool's calls once it has greeted.
	candidate bool
	// spare is one that gave way only for being full, so it may take calls again.
	spare bool
	// advancing guards advance, which the streams that it opens may call again.
	advancing bool
	owesPing  bool
	// pingTimeout runs while a server that the client did not dial owes a PING.
	pingTimeout *time.Timer
}

// adopt gives conn the calls that waited for it. Others stay on a working connection until this one has greeted.
func (p *pool) adopt(conn net.Conn, waiting *line) {
	s := p.session
	u := &upstream{pool: p, opened: s.now()}
	u.peer = newPeer(s, conn, u)
	u.queue([]byte(h2.ClientPreface))
	u.greet(s.offerToServer(), h2.Setting{ID: h2.SettingEnablePush, Val: 0})
	s.upstreams = append(s.upstreams, u)
	p.resize(1)
	if u.candidate = p.current != nil && p.current.greeted; u.candidate {
		p.candidates++
	} else {
		p.promote(u)
	}
	u.takeAll(waiting)
	s.spawn(func() {
		err := u.readFrames()
		s.runLocked(func() { u.end(err) })
	})
}

func (u *upstream) endCandidacy() {
	if u.candidate {
		u.candidate = false
		u.pool.candidates--
	}
}

func (u *upstream) take(l *leg) {
	u.takeLater(l)
	u.advance()
}

func (u *upstream) takeLater(l *leg) {
	u.leaveIdle()
	u.used, l.stream.upstream = true, u
	u.waiting.join(l)
}

func (u *upstream) takeAll(q *line) {
	for len(*q) > 0 {
		u.takeLater(q.next())
	}
	u.advance()
}

func (u *upstream) hasSlot() bool { return len(u.legs) < u.theirs.maxStreams }

func (u *upstream) outOfStreamIDs() bool { return u.lastID >= lastUpstreamID }

// canOpenStream needs room to write the head at once, because streams must be opened in the order of their IDs.
func (u *upstream) canOpenStream() bool {
	return u.greeted && u.hasSlot() && u.hasRoom() && !u.outOfStreamIDs()
}

// advance opens the streams that may be opened, and closes a connection that has no more to do.
func (u *upstream) advance() {
	if u.advancing || u.out.state != accepting || u.session.state != sessionRunning {
		return
	}
	if u != u.pool.current {
		if len(u.legs) == 0 && len(u.waiting) == 0 {
			u.writeGoAway(0, h2.ErrCodeNo, nil)
			u.close()
		}
		return
	}
	u.advancing = true
	for len(u.waiting) > 0 && u.canOpenStream() {
		u.lastID = (u.lastID + 1) | 1
		l := u.waiting.next()
		l.stream.shortenTimeout()
		l.open(u.peer, u.lastID)
		l.pump()
	}
	u.advancing = false
	switch {
	case u.outOfStreamIDs():
		u.replace()
	case len(u.legs) == 0 && len(u.waiting) == 0:
		u.becomeIdle()
	case len(u.legs) > 0 && len(u.waiting) > 0 && !u.hasSlot():
		u.pool.overflow()
	}
}

// replace moves new and waiting calls to another connection, and closes this one when its open streams end.
// The server has done nothing wrong, so the client is not told.
func (u *upstream) replace() {
	u.spare = false
	if u.pool.current == u {
		u.pool.current = nil
	}
	for len(u.waiting) > 0 {
		u.session.place(u.waiting.next().stream)
	}
	u.advance()
}

// retire takes no more calls on a connection that the server is ending. If the client dialled that server, it is told.
func (u *upstream) retire(code h2.ErrCode, debug []byte) {
	s, p := u.session, u.pool
	if u.spare = false; p.current != u {
		return
	}
	p.current = nil
	u.leaveIdle()
	if p.isHome() {
		s.drain.serverLeft = true
		s.leave(code, debug)
	}
	for len(u.waiting) > 0 {
		u.waiting.next().stream.notTaken()
	}
}

// end fails the calls of a connection whose reading ended with err.
func (u *upstream) end(err error) {
	s := u.session
	outcome := protocol.ErrCut
	if code, ok := errors.AsType[h2.ConnectionError](err); ok {
		outcome = protocol.ErrBrokenResponse
		u.writeGoAway(0, h2.ErrCode(code), nil)
	}
	u.close()
	s.upstreams = slices.DeleteFunc(s.upstreams, func(other *upstream) bool { return other == u })
	u.endCandidacy()
	p := u.pool
	if u.greeted {
		u.retire(h2.ErrCodeNo, nil)
	} else if p.current == u || len(u.waiting) > 0 {
		// A server that never greets is as good as unreachable. A GOAWAY each time would have clients reconnect in a loop.
		if u.leaveIdle(); p.current == u {
			p.current = nil
		}
		p.failToConnect(&u.waiting, outcome)
	}
	for _, l := range u.legs {
		l.stream.loseServer(outcome)
	}
	u.settlePing()
	p.resize(-1)
	p.advance()
}

func (u *upstream) onGoAway(f *h2.GoAwayFrame) {
	u.retire(f.ErrCode, f.DebugData())
	for id, l := range u.legs {
		if id > f.LastStreamID && !l.stream.answered() {
			l.stream.notTaken()
		}
	}
	u.advance()
}

func (u *upstream) onHeaders(id uint32, b *block) error {
	l := u.legs[id]
	if l == nil {
		b.release()
		return u.checkOpened(id)
	}
	l.stream.onResponseBlock(b)
	return nil
}

func (u *upstream) onData(l *leg, data []byte, end bool) { l.stream.onResponseData(data, end) }

func (u *upstream) onReset(l *leg, code h2.ErrCode) { l.stream.onServerReset(code) }

func (u *upstream) onSettings() {
	s := u.session
	if u.candidate && u.out.state == accepting {
		u.endCandidacy()
		u.pool.promote(u)
	}
	if u == s.home.current {
		s.serversOffer = u.theirs
		s.advertise()
	}
	u.advance()
}

func (u *upstream) onRoom() { u.advance() }
