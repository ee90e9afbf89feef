package http2

import (
	"time"

	h2 "golang.org/x/net/http2"
)

// unknownLength is the length of a body with no content-length.
const unknownLength = -1

// leg is a stream's part on one connection.
type leg struct {
	stream *stream
	other  *leg
	// peer and id are set once the leg is opened.
	peer  *peer
	id    uint32
	state legState

	out        outbox
	line       *line
	sendWindow int
	// sentHead is whether the request's head, or the final response's, has gone.
	sentHead bool

	receiveWindow, grantBelow int
	length, received          int64
	// heard is when a body of known length last moved, or was last allowed to.
	heard time.Duration
}

func (l *leg) open(p *peer, id uint32) {
	l.transition(eventOpen)
	l.peer, l.id = p, id
	l.sendWindow, l.receiveWindow, l.grantBelow = p.theirs.window, p.ours.window, p.ours.window/2
	p.legs[id] = l
}

func (l *leg) noteActivity() {
	if l.length != unknownLength {
		l.heard = l.stream.session.now()
	}
}

// breaksLength is whether the body received so far contradicts its content-length.
func (l *leg) breaksLength() bool {
	return l.length != unknownLength && (l.received > l.length || l.receivedEnd() && l.received < l.length)
}

// pump sends what can be sent. It is called after anything that may have changed that.
func (l *leg) pump() {
	if l.isActive() && l.line == nil {
		l.send()
	}
	l.closeIfDone()
	l.other.closeIfDone()
	l.other.grant()
	l.stream.updateClock()
}

func (l *leg) send() {
	o := &l.out
	for len(o.interim) > 0 {
		if !l.sendBlock(&o.interim[0]) {
			return
		}
		o.interim = o.interim[1:]
	}
	if l == &l.stream.client && l.stream.holdsAnswer() {
		return
	}
	if o.head != nil {
		if !l.sendBlock(&o.head) {
			return
		}
		l.sentHead = true
	}
	if !l.sendBody() || o.trailers != nil && !l.sendBlock(&o.trailers) {
		return
	}
	if o.ended && l.canSend() {
		l.peer.writeData(l.id, nil, true)
		l.transition(eventSendEnd)
	}
	if o.reset {
		l.reset(o.resetCode)
	}
}

// sendBlock sends a block and clears its place, or reports that the leg must wait.
func (l *leg) sendBlock(place **block) bool {
	if !l.peer.hasRoom() {
		l.peer.wantRoom.join(l)
		return false
	}
	l.peer.writeBlock(l.id, *place)
	if (*place).endsStream {
		l.transition(eventSendEnd)
	}
	l.stream.session.dropBlock(place)
	return true
}

// sendBody reports whether it sent all there is.
func (l *leg) sendBody() bool {
	p, o := l.peer, &l.out
	for o.body.size > 0 {
		switch {
		case l.sendWindow <= 0:
			return false
		case p.sendWindow <= 0:
			p.wantWindow.join(l)
			return false
		case !p.hasRoom():
			p.wantRoom.join(l)
			return false
		}
		data := o.body.front()
		n := min(len(data), l.sendWindow, p.sendWindow)
		end := o.ended && o.trailers == nil && n == o.body.size
		p.writeData(l.id, data[:n], end)
		if end {
			l.transition(eventSendEnd)
		}
		l.sendWindow -= n
		p.sendWindow -= n
		l.dropData(n)
	}
	return true
}

func (l *leg) closeIfDone() {
	if l.state == legEnded {
		l.close()
	}
}

// reset closes the leg, and tells its peer unless the stream has ended for it already.
func (l *leg) reset(code h2.ErrCode) {
	if l.canSend() || l.canReceive() {
		l.peer.writeReset(l.id, code)
	}
	l.close()
}

func (l *leg) close() {
	if l.isClosed() {
		return
	}
	l.transition(eventClose)
	l.leaveLine()
	if l.peer != nil {
		delete(l.peer.legs, l.id)
	}
	l.stream.onLegClosed(l)
}
