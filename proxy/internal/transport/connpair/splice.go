package connpair

import (
	"errors"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/transport/socket"
	"github.com/fusebox-operator/fusebox/proxy/internal/uptime"
)

// How long Linger waits for a client that is silent, and for one that keeps sending.
const (
	lingerQuiet = time.Second
	lingerMost  = 10 * time.Second
)

// Splice passes every byte both ways, held ones first, and blocks until both directions have ended.
func (l *Pair) Splice() {
	l.Dial()
	for {
		changed := l.Upstream.Fill()
		l.Upstream.ClearAll()
		if !l.SpliceTurn(changed) {
			return
		}
	}
}

// SpliceTurn is one turn of Splice, for a caller that fills and clears the upstream's side itself.
// It reports whether there is more to do.
func (l *Pair) SpliceTurn(changed bool) bool {
	wasConnected := l.dial.state == connected
	isConnected, err := l.Connected()
	if err != nil {
		return false
	}
	changed = l.Client.Fill() || changed || isConnected != wasConnected
	l.Client.ClearAll()
	changed = l.FlushUp() || changed
	changed = l.FlushDown() || changed
	l.PassUpstreamFIN()
	// After a failure, what can be delivered without waiting is delivered first. Only a dial is waited for,
	// since a client that had dialled for itself would not have written until it was through.
	failed := l.Client.aborted || !changed && (l.Client.Failed() || l.Upstream.Failed())
	owed := !isConnected && l.Client.Unsent() && !l.aborting.Load()
	if l.Client.shut && (l.Upstream.shut || l.endsWithUpstream.Load()) || failed && !owed {
		return false
	}
	l.Pause(changed)
	return true
}

// Say writes the sidecar's own bytes to the client, after the upstream's cleared ones.
// It blocks until they are written or the client has failed.
func (l *Pair) Say(p []byte) {
	for !l.Client.Failed() {
		l.FlushDown()
		for !l.Upstream.Unsent() {
			if len(p) == 0 {
				return
			}
			n, err := l.Client.conn.Write(p)
			if errors.Is(err, socket.ErrNotReady) {
				break
			} else if err != nil {
				l.Client.unheard = true
				return
			}
			p = p[n:]
		}
		if !l.Client.Failed() {
			l.Pause(false)
		}
	}
}

// Linger ends the link cleanly once the client has the upstream's cleared bytes. It reads on for a while,
// because closing with an upload unread would reset the connection and could destroy the answer.
func (l *Pair) Linger() {
	l.Say(nil)
	l.DropUpstream()
	l.Client.closeWrite()
	start := uptime.Now()
	for heard := start; ; {
		changed := l.Client.Fill()
		l.Client.ClearAll()
		l.Client.Discard()
		now := uptime.Now()
		if changed {
			heard = now
		}
		deadline := min(heard+lingerQuiet, start+lingerMost)
		if l.Client.ended || now >= deadline {
			return
		}
		l.PauseUntil(changed, now, deadline)
	}
}
