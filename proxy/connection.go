package proxy

import (
	"context"
	"net"
	"net/netip"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/discovery/targets"
	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/internal/protocol/detect"
	"github.com/fusebox-operator/fusebox/proxy/internal/protocol/http1"
	"github.com/fusebox-operator/fusebox/proxy/internal/protocol/http2"
	"github.com/fusebox-operator/fusebox/proxy/internal/protocol/tcp"
	"github.com/fusebox-operator/fusebox/proxy/internal/transport/connpair"
	"github.com/fusebox-operator/fusebox/proxy/internal/uptime"
)

// requestLinePatience is how long a client may pause within what is plainly a request line.
const requestLinePatience = 10 * time.Second

// router finds the policy for one connection and for its calls. Its answers change as rules do.
type router interface {
	protocol.Router
	// Terms says how to treat the connection as a whole, given the host that it names, if any.
	ConnOptions(host []byte) targets.ConnOptions
	// JudgesRequests reports whether Route could return a handler.
	JudgesRequests() bool
	// NeedsHost reports whether it depends on a call's host name which policy applies.
	NeedsHost() bool
}

// connection chooses the relay for one accepted connection.
type connection struct {
	server *Server
	link   *connpair.Pair
	router router
}

func (c *connection) serve() {
	l, terms := c.link, c.router.ConnOptions(nil)
	if terms.PerConnection {
		c.splice(terms)
		return
	}
	if terms.DialAhead {
		l.Dial()
	}
	underPolicy := terms.Handler != nil
	detected := c.awaitProtocol(underPolicy)
	if detected == detect.Undecided && underPolicy && l.Client.Ended() {
		l.AwaitDial(c.server.patience) // A spare connection, closed unused, is no call unless its dial fails.
	}
	if detected == detect.Undecided && !c.connected() && underPolicy {
		// The client may be waiting for a greeting. If it speaks HTTP after all, its requests are judged too.
		if terms = c.router.ConnOptions(nil); !tcp.Admit(l, terms.Handler, protocol.Undetected) {
			return
		}
		counted := !terms.SeesRequests
		if detected = c.awaitProtocol(true); counted && detected != detect.HTTP1 && detected != detect.HTTP2 {
			detected = detect.Undecided
		}
	}
	switch detected {
	case detect.HTTP1:
		if l.Upstream.Ended() && len(l.Upstream.Held()) == 0 {
			l.DropUpstream() // It closed before anything was sent, which is no answer to this request.
		}
		http1.Serve(l, c.router)
	case detect.HTTP2:
		c.serveHTTP2()
	case detect.TLS, detect.Opaque:
		var name []byte
		if c.router.NeedsHost() {
			name, _ = detect.ServerName(l.Client.Held())
		}
		c.splice(c.router.ConnOptions(name))
	case detect.Undecided:
		l.Splice()
	}
}

func (c *connection) splice(terms targets.ConnOptions) {
	if tcp.Admit(c.link, terms.Handler, protocol.Connection) {
		c.link.Splice()
	}
}

func (c *connection) connected() bool {
	connected, _ := c.link.Connected()
	return connected
}

// awaitProtocol lets whichever side speaks first decide. It returns Undecided if the connection has to go on,
// or to end, with nothing said.
func (c *connection) awaitProtocol(underPolicy bool) detect.Protocol {
	l, patience := c.link, c.server.patience
	start := uptime.Now()
	for heard := start; ; {
		connected, dialErr := l.Connected()
		spoke := l.Client.FillHead()
		l.Upstream.Fill()
		now := uptime.Now()
		if spoke {
			heard = now
		}
		if detected := c.recognize(); detected != detect.Undecided {
			if connected && now-start > patience {
				l.MarkReused() // It sat in the client's pool, so the server may be closing it as idle.
			}
			return detected
		}

		begun := len(l.Client.Held()) > 0
		lost := dialErr != nil || l.Upstream.Ended()
		deadline := heard + patience
		switch {
		case l.Client.Ended(), lost && !underPolicy && !c.router.NeedsHost():
			deadline = now
		case http1.Begun(l.Client.Held()):
			deadline = heard + max(patience, requestLinePatience)
		case !begun && !lost && !l.Draining() && (connected || !underPolicy):
			deadline = uptime.Never
		}
		switch {
		case now < deadline:
			l.PauseUntil(spoke, now, deadline)
		case begun:
			return detect.Opaque
		default:
			if l.Draining() && connected && !lost {
				l.Reset() // It would hold up the drain, and it has carried nothing.
			}
			return detect.Undecided
		}
	}
}

func (c *connection) recognize() detect.Protocol {
	said, greeting := c.link.Client.Held(), c.link.Upstream.Held()
	detected := detect.Client(said)
	if detected == detect.TLS && c.router.NeedsHost() && len(said) < connpair.MaxHeld {
		if _, complete := detect.ServerName(said); !complete {
			detected = detect.Undecided
		}
	}
	if detected == detect.Undecided && len(greeting) > 0 && !detect.IsSettings(greeting) {
		return detect.Opaque
	}
	return detected
}

func (c *connection) serveHTTP2() {
	l, d := c.link, c.router
	if !d.JudgesRequests() {
		http2.Passthrough(l, func() bool { return l.Draining() || d.JudgesRequests() })
		return
	}
	// Accepting the connection would hide that it cannot be made. A client that calls pods by address balances
	// over them and avoids one only if it cannot connect, and a passive policy must hide nothing.
	terms := d.ConnOptions(nil)
	passive := terms.Handler != nil && terms.Handler.Passive()
	mustConnect := passive || terms.Endpoint
	l.AwaitDial(c.server.patience)
	if mustConnect && !c.connected() {
		if !tcp.Admit(l, terms.Handler, protocol.Undetected) {
			return
		}
		if passive && !c.connected() {
			l.Splice()
			return
		}
	}
	client, upstream, err := l.Detach()
	if err != nil {
		return
	}
	defer context.AfterFunc(c.server.aborting, func() { _ = client.Close() })()
	http2.Serve(c.server.draining, http2.Config{
		Client: client, Upstream: upstream, Destination: l.Destination(), Dial: dialFor, Router: d, OnPanic: c.server.reportPanic,
	})
}

func dialFor(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", to.String())
	switch {
	case err == nil:
		return conn, nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	}
	return nil, connpair.DialError(err)
}
