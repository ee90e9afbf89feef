package http2

import "slices"

// onPing answers a client's PING. A keepalive is answered only after the servers have answered it, so that the relay does
// not hide a dead server.
//
// A PING that follows DATA is answered at once. gRPC sends those to size its window, and a server that
// got them at the relay's pace rather than its own could end the connection for too many pings.
func (s *session) onPing(data [8]byte) {
	followsData := s.client.sentData
	s.client.sentData = false
	if followsData || len(s.pings) >= maxRelayedPings {
		s.client.writePing(true, data)
		return
	}
	s.pings = append(s.pings, data)
	for _, u := range s.upstreams {
		// A server may punish pings on a connection with no call, so that is pinged only if a direct client would have done so.
		onlyUpstream := u == s.primary.current && len(s.upstreams) == 1
		if (len(u.streams) > 0 || onlyUpstream) && !u.awaitingPingAck {
			u.ping(data)
		}
	}
	s.answerPings()
}

// ping passes on a keepalive. The client would give up all its calls if one server stayed silent. So the relay does not
// wait for a server that the client did not dial, and closes that connection itself after pingTimeout.
func (u *upstream) ping(data [8]byte) {
	u.awaitingPingAck = true
	u.writePing(false, data)
	if !u.pool.isPrimary() {
		u.pingTimer = u.session.afterFunc(pingTimeout, u.closeNow)
	}
}

func (s *session) answerPings() {
	if slices.ContainsFunc(s.upstreams, func(u *upstream) bool { return u.awaitingPingAck && u.pool.isPrimary() }) {
		return
	}
	for _, data := range s.pings {
		s.client.writePing(true, data)
	}
	s.pings = s.pings[:0]
}

func (s *session) onPingAck(data [8]byte) {
	if data == drainPing {
		s.stopAccepting()
	}
}

func (u *upstream) onPing(data [8]byte) { u.writePing(true, data) }

func (u *upstream) onPingAck([8]byte) { u.clearPing() }

func (u *upstream) clearPing() {
	u.awaitingPingAck = false
	if u.pingTimer != nil {
		u.pingTimer.Stop()
	}
	u.session.answerPings()
}
