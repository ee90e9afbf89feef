package proxy_test

import (
	"errors"
	"io"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/fusebox-operator/fusebox/proxy/internal/memory"
	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	. "github.com/fusebox-operator/fusebox/proxy/internal/sidecartest"
)

// buggyHandler leaves every call to its relay, except the first after bug is set.
// Unlike a policy's pipeline it recovers nothing, so its panics pass through the relay.
type buggyHandler struct {
	bug atomic.Pointer[func(protocol.Exchange)]
}

func (*buggyHandler) Policy() string { return "shop/payments" }
func (*buggyHandler) Passive() bool  { return false }

func (h *buggyHandler) Serve(x protocol.Exchange) {
	if bug := h.bug.Swap(nil); bug != nil {
		(*bug)(x)
	}
}

// panicRig is a sidecar with a buggyHandler, in front of a server that the test plays.
type panicRig struct {
	*Sidecar
	buggyHandler
	upstream RawServer
}

func startPanicRig(t *testing.T) *panicRig {
	r := &panicRig{upstream: Listen(t)}
	r.Sidecar = NewSidecar(t, r.upstream.Address())
	var err error
	r.Address, err = r.Server.ListenWithHandler(t.Context(), r.Upstream, &r.buggyHandler)
	Must(t, err)
	r.Start()
	return r
}

// connect returns both ends of a connection on which first has been passed.
func (r *panicRig) connect(first string) (client, server Peer) {
	client = r.Dial()
	client.Send(first)
	server = r.upstream.AcceptPeer()
	server.Expect(first)
	return client, server
}

// isClosed reads whatever is left, and fails the test unless the other end then closes or resets the connection.
func isClosed(t *testing.T, p Peer) {
	t.Helper()
	if _, err := io.Copy(io.Discard, p); err != nil && !errors.Is(err, syscall.ECONNRESET) {
		t.Fatalf("the connection was left open: %v", err)
	}
}

type panickingWatcher struct{}

func (panickingWatcher) Uploading(bool) { panic("a bug") }

func sendAndAwait(x protocol.Exchange) {
	x.Send(protocol.Attempt{Retain: true})
	_, _ = x.Await(protocol.Forever, nil)
}

func TestAPanicInTheHTTP1RelayCostsOnlyItsConnection(t *testing.T) {
	const post = "POST / HTTP/1.1\r\nContent-Length: 4\r\n\r\nbody"
	for name, c := range map[string]struct {
		bug      func(protocol.Exchange)
		answered bool
	}{
		"before the request is sent": {bug: func(protocol.Exchange) { panic("a bug") }},
		"inside Await": {bug: func(x protocol.Exchange) {
			x.Send(protocol.Attempt{Retain: true})
			_, _ = x.Await(protocol.Forever, panickingWatcher{})
		}},
		"inside Relay": {answered: true, bug: func(x protocol.Exchange) {
			sendAndAwait(x)
			_, _ = x.Relay(protocol.Delivery{CopyOnly: true}) // The relay dereferences the missing Copy.
		}},
		"after the response is committed": {answered: true, bug: func(x protocol.Exchange) {
			sendAndAwait(x)
			_, _ = x.Relay(protocol.Delivery{})
			panic("a bug")
		}},
		"after the handler has returned": {bug: func(x protocol.Exchange) {
			x.Reply(protocol.Answer{}) // The relay dereferences the missing Message as it writes the answer.
		}},
	} {
		t.Run(name, func(t *testing.T) {
			r := startPanicRig(t)
			bystander, bystandersServer := r.connect(PlainGET)
			victim, victimsServer := r.connect(PlainGET)
			victimsServer.Passes(PlainOK, victim)

			r.bug.Store(&c.bug)
			victim.Send(post)
			if c.answered {
				victimsServer.Expect(post)
				victimsServer.Send(PlainOK)
			}
			victim.ExpectEnd(syscall.ECONNRESET)
			isClosed(t, victimsServer)
			Eventually(t, "only the bystander's connection", func() bool { return r.Connections() == 1 })

			bystandersServer.Passes(PlainOK, bystander)
			newcomer, newcomersServer := r.connect(post)
			newcomersServer.Passes(PlainOK, newcomer)

			Eventually(t, "the retained body to be given back", func() bool { return memory.UsedFor(memory.Copies) == 0 })
		})
	}
}

func TestAPanicInTheTCPRelayCostsOnlyItsConnection(t *testing.T) {
	const notHTTP = "\x00hello"
	for name, c := range map[string]struct {
		bug     func(protocol.Exchange)
		dials   bool
		splices bool
	}{
		"before the dial": {bug: func(protocol.Exchange) { panic("a bug") }},
		"after the dial": {dials: true, bug: func(x protocol.Exchange) {
			sendAndAwait(x)
			panic("a bug")
		}},
		"as it closes": {splices: true, bug: func(x protocol.Exchange) { x.Hold(func() { panic("a bug") }) }},
	} {
		t.Run(name, func(t *testing.T) {
			r := startPanicRig(t)
			bystander, bystandersServer := r.connect(notHTTP)

			var permits atomic.Int32
			takePermit := func(x protocol.Exchange) {
				permits.Add(1)
				x.Hold(func() { permits.Add(-1) })
			}
			r.bug.Store(new(func(x protocol.Exchange) {
				takePermit(x)
				c.bug(x)
				takePermit(x)
			}))
			if c.splices {
				victim, victimsServer := r.connect(notHTTP)
				victim.Reset()
				isClosed(t, victimsServer)
			} else {
				r.IsReset(notHTTP)
			}
			if c.dials {
				isClosed(t, r.upstream.AcceptPeer())
			}
			Eventually(t, "only the bystander's connection", func() bool { return r.Connections() == 1 })
			Equal(t, permits.Load(), 0)

			bystandersServer.Passes("still here", bystander)
			newcomer, newcomersServer := r.connect(notHTTP)
			newcomersServer.Passes("welcome", newcomer)
		})
	}
}
