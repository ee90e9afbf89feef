package http2

import "slices"

// line is legs that wait their turn. A leg is in one line at most.
type line []*leg

func (q *line) join(l *leg) {
	l.line = q
	*q = append(*q, l)
}

func (q *line) next() *leg {
	l := (*q)[0]
	(*q)[0] = nil
	if len(*q) == 1 {
		*q = (*q)[:0]
	} else {
		*q = (*q)[1:]
	}
	l.line = nil
	return l
}

func (l *leg) leaveLine() {
	if q := l.line; q != nil {
		i := slices.Index(*q, l)
		*q = slices.Delete(*q, i, i+1)
		l.line = nil
	}
}

// resume gives waiting legs their turn, while there is room and window for them.
func (p *peer) resume() {
	p.role.onRoom()
	for len(p.wantRoom) > 0 && p.hasRoom() {
		p.wantRoom.next().pump()
	}
	for len(p.wantWindow) > 0 && p.sendWindow > 0 {
		p.wantWindow.next().pump()
	}
}

func (p *peer) applyWindowUpdate(id uint32, n int) error {
	if id == 0 {
		if p.sendWindow += n; p.sendWindow > maxWindow {
			return errFlowControl
		}
		p.resume()
		return nil
	}
	l := p.legs[id]
	if l == nil {
		return p.checkOpened(id)
	}
	if l.sendWindow += n; l.sendWindow > maxWindow {
		return errFlowControl
	}
	l.pump()
	return nil
}

// repay returns connection window for n bytes that are no longer held, in large steps unless the peer is running out.
func (p *peer) repay(n int) {
	p.owed += n
	if p.owed >= connectionWindow/4 || p.owed > p.receiveWindow {
		p.writeWindowUpdate(0, p.owed)
		p.receiveWindow += p.owed
		p.owed = 0
	}
}

// grant lets the leg's peer send as much as the other leg's peer is ready to take, once half its last grant is used.
func (l *leg) grant() {
	if l.receiveWindow > l.grantBelow || !l.canReceive() {
		return
	}
	target := l.other.appetite()
	if target <= max(l.receiveWindow, 0) {
		return
	}
	if l.receiveWindow <= 0 {
		l.noteActivity()
	}
	l.peer.writeWindowUpdate(l.id, target-l.receiveWindow)
	l.receiveWindow, l.grantBelow = target, target/2
}

// appetite is how much more may be received for the leg to send.
func (l *leg) appetite() int {
	switch st := l.stream; {
	case l == &st.client && st.swallowsBody():
		return streamWindow
	case !l.isActive() || l == &st.server && st.pause != nil:
		return 0
	}
	return min(l.sendWindow, streamWindow) - l.out.body.size
}
