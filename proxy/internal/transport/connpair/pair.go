// Package connpair is a client's connection together with its upstream connection, driven by one goroutine.
//
// Nothing here blocks unless it says so. A relay loops: it fills both sides, clears the bytes that may pass,
// flushes, and calls Pause with whether anything changed.
package connpair

import (
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/internal/transport/socket"
	"github.com/fusebox-operator/fusebox/proxy/internal/uptime"
)

// busyTurns is how many turns a link takes without waiting before it lets others run.
const busyTurns = 8

// Pair is one client connection and the upstream connection that is in use, if any.
type Pair struct {
	Client, Upstream Side

	poller      *socket.Poller
	waiter      *socket.Waiter
	destination netip.AddrPort
	dial        dial
	parked      []parked
	turns       int
	// holdsFIN keeps the client's FIN from the upstream.
	holdsFIN bool
	releases []func()

	draining, aborting, impatient, endsWithUpstream atomic.Bool
}

// New takes over an accepted socket whose calls go to destination.
func New(poller *socket.Poller, fd int, destination netip.AddrPort) (*Pair, error) {
	l := &Pair{poller: poller, waiter: socket.NewWaiter(), destination: destination, dial: dial{to: destination}}
	var err error
	l.Client.conn, err = poller.Adopt(fd, l.waiter)
	return l, err
}

// Destination returns the address that the client dialled.
func (l *Pair) Destination() netip.AddrPort { return l.destination }

// Hold has release called when the link closes.
func (l *Pair) Hold(release func()) { l.releases = append(l.releases, release) }

// Release gives up at once what Hold was given.
func (l *Pair) Release() {
	for _, release := range l.releases {
		release()
	}
	l.releases = nil
}

// HoldFIN says whether to keep the client's FIN from the upstream, which might take it as the end of the call.
func (l *Pair) HoldFIN(hold bool) { l.holdsFIN = hold }

// Wake makes the relay look again at the rules. Any goroutine may call it.
func (l *Pair) Wake() { l.waiter.Wake() }

// Drain asks the relay to end at the first moment when that cuts no call. Any goroutine may call it.
func (l *Pair) Drain() {
	l.draining.Store(true)
	l.Wake()
}

// Draining reports whether Drain was called.
func (l *Pair) Draining() bool { return l.draining.Load() }

// Abort makes the relay end as if the client had been reset. Any goroutine may call it.
func (l *Pair) Abort() {
	l.aborting.Store(true)
	l.Wake()
}

// AbortIfClosed is Abort for a client that has closed its side, now or later. Any goroutine may call it.
func (l *Pair) AbortIfClosed() {
	l.impatient.Store(true)
	l.Wake()
}

// EndWithUpstream makes a splice end cleanly once the upstream's FIN has been passed on, now or later,
// though the client keeps its side open. Any goroutine may call it.
func (l *Pair) EndWithUpstream() {
	l.endsWithUpstream.Store(true)
	l.Wake()
}

// Pause ends a turn of a relay's loop. If the turn changed nothing, it blocks until something may have.
func (l *Pair) Pause(changed bool) {
	if changed || l.dial.state == dialing {
		l.PauseUntil(changed, uptime.Now(), uptime.Never)
		return
	}
	l.waiter.Wait()
	l.resume()
}

// PauseUntil is Pause that returns by the deadline.
func (l *Pair) PauseUntil(changed bool, now, deadline time.Duration) {
	if l.dial.state == dialing {
		deadline = min(deadline, l.dial.deadline)
	}
	if !changed && deadline > now {
		l.waiter.WaitUntil(now, deadline)
		l.resume()
	} else if l.turns++; l.turns >= busyTurns {
		l.poller.Yield()
		l.resume()
	}
}

// Wait is protocol.Exchange's Wait. The client's FIN counts as its leaving only if finLeaves.
func (l *Pair) Wait(ready <-chan struct{}, limit time.Duration, finLeaves bool) error {
	now := uptime.Now()
	for deadline := uptime.After(now, limit); ; now = uptime.Now() {
		switch {
		case l.Client.Failed(), finLeaves && l.Client.Closing():
			return protocol.ErrCallerLeft
		case now >= deadline:
			return protocol.ErrPending
		}
		received := l.waiter.WaitFor(ready, now, deadline)
		if l.resume(); received {
			return nil
		}
	}
}

func (l *Pair) resume() {
	l.turns = 0
	if l.aborting.Load() || l.impatient.Load() && l.Client.ended {
		l.Client.aborted, l.Client.ended = true, true
	}
}

// FlushUp sends the client's cleared bytes to the upstream, and after the last of them its FIN.
func (l *Pair) FlushUp() (changed bool) {
	if l.dial.state != connected {
		return false
	}
	changed = l.Client.flushTo(&l.Upstream)
	if !l.holdsFIN {
		l.Client.passFIN(&l.Upstream)
	}
	return changed
}

// FlushDown sends the upstream's cleared bytes to the client. It passes no FIN, since a relay may yet answer itself.
func (l *Pair) FlushDown() (changed bool) { return l.Upstream.flushTo(&l.Client) }

// PassUpstreamFIN half-closes the client if the upstream has half-closed and all of its bytes have gone.
func (l *Pair) PassUpstreamFIN() { l.Upstream.passFIN(&l.Client) }

// Close closes what is still open. A side whose peer failed is reset, so that a failure never looks like a clean end.
func (l *Pair) Close() {
	failed := l.Client.broken() || l.Upstream.broken() || l.dial.state == dialFailed
	for _, side := range []*Side{&l.Client, &l.Upstream} {
		side.close(failed)
		side.Discard()
	}
	l.DropUpstream() // A dial may still be under way.
	for _, p := range l.parked {
		p.conn.Close()
	}
	l.waiter.Stop()
	l.Release()
}

// Reset makes Close reset the client.
func (l *Pair) Reset() { l.Client.aborted = true }
