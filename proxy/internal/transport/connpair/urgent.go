package connpair

import (
	"errors"

	"github.com/fusebox-operator/fusebox/proxy/internal/transport/socket"
)

// urgent is a byte that was sent with MSG_OOB. It comes after all that its side has read, which reads no more until it has gone.
type urgent struct {
	wanted, pending bool
	value           byte
}

// KeepUrgent says whether urgent bytes are passed on. At first they are dropped, as an HTTP server drops them:
// a relay that parses the stream must see the same bytes as the server.
func (p *Pair) KeepUrgent(keep bool) {
	for _, side := range []*Side{&p.Client, &p.Upstream} {
		side.urgent.wanted = keep
		side.urgent.pending = keep && side.urgent.pending
	}
}

// HasUrgent reports whether either side has read an urgent byte, and so reads no more until a splice passes it on.
func (p *Pair) HasUrgent() bool { return p.Client.urgent.pending || p.Upstream.urgent.pending }

// flushUrgent sends the pending byte, once all before it have gone.
func (s *Side) flushUrgent(other *Side) (changed bool) {
	if s.start < s.end || other.conn == nil {
		return false
	}
	err := other.conn.WriteUrgent(s.urgent.value)
	if errors.Is(err, socket.ErrNotReady) {
		return false
	}
	s.urgent.pending = false
	other.writeFailed = other.writeFailed || err != nil
	return true
}
