package http1

import (
	"bytes"
	"cmp"
	"errors"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/internal/transport/connpair"
	"github.com/fusebox-operator/fusebox/proxy/internal/uptime"
)

// drainGrace is how long an idle connection is kept once the sidecar drains. A client that is using it
// sends its next request within that time, and learns from the response that it was the last.
const drainGrace = 500 * time.Millisecond

type relay struct {
	exchange
	router protocol.Router
	// gateway is nil unless the client speaks to a forward proxy.
	gateway Gateway
}

// Serve relays requests, one at a time, until the connection is over. The caller closes l.
func Serve(l *connpair.Pair, router protocol.Router) {
	r := &relay{router: router}
	for {
		r.exchange = exchange{link: l, attempt: attempt{response: head{isResponse: true}}}
		if !r.readRequest() || !r.serveRequest() {
			return
		}
	}
}

// serveRequest reports whether the connection can take another.
func (r *relay) serveRequest() bool {
	if handler := r.route(); handler != nil {
		if r.policy != "" && r.request.offersH2C {
			r.declineUpgrade()
		}
		handler.Serve(&r.exchange)
		r.release()
	}
	if !r.settle() {
		return false
	}
	r.link.MarkReused()
	return true
}

// route returns the request's handler, and notes whether its policy is enforced.
func (r *relay) route() protocol.Handler {
	if r.router == nil {
		return nil
	}
	handler := r.router.Route(r.request.host(r.link.Client.Held()))
	if handler != nil && !handler.Passive() {
		r.policy = handler.Policy()
	}
	return handler
}

// readRequest waits for a whole head. If it returns false, it has seen the connection to its end.
func (r *relay) readRequest() bool {
	l := r.link
	for closeAt := uptime.Never; ; {
		err := r.request.read(l.Client.Held())
		for err == nil && !r.request.complete && l.Client.FillHead() {
			err = r.request.read(l.Client.Held())
		}
		l.Upstream.Fill()
		held := l.Client.Held()
		if err == nil && r.request.complete {
			err = r.vetRequest(held)
		}
		switch {
		case r.proxied && r.upstreamActedAlone():
			l.DropUpstream()
			l.Release()
		case (l.Reused() || !r.request.complete) && r.upstreamActedAlone():
			r.route()
			r.passOnClose()
			return false
		case err != nil:
			r.route()
			r.rejectRequest(err)
			return false
		case r.request.complete:
			return true
		case l.Client.Ended() && !isBlank(held):
			r.route()
			r.rejectRequest(errHeadCut)
			return false
		case l.Client.Ended():
			l.Client.ForwardAll()
			l.FlushUp()
			return false
		case l.Draining() && isBlank(held):
			now := uptime.Now()
			if closeAt = min(closeAt, now+drainGrace); now >= closeAt {
				return false
			}
			l.PauseUntil(false, now, closeAt)
		default:
			l.Pause(false)
		}
	}
}

// upstreamActedAlone reports whether the upstream has closed or spoken, as with a 408, while it owed no response.
// A stray line end after a body is let through.
func (r *relay) upstreamActedAlone() bool {
	upstream := &r.link.Upstream
	if held := upstream.Held(); len(held) > 0 {
		if !isBlank(held) {
			return true
		}
		upstream.ForwardAll()
		r.link.WriteToClient(nil)
	}
	return upstream.Ended()
}

func isBlank(p []byte) bool { return len(bytes.TrimLeft(p, "\r\n")) == 0 }

// settle does whatever the handler left undone, and reports whether the connection can take another request.
func (r *relay) settle() bool {
	switch {
	case r.replied:
		return r.answer(r.local)
	case r.dropped:
		return false
	}
	err := r.forward()
	if err == nil {
		err = r.finish()
	}
	switch {
	case err == nil && r.download.framing == tunnel:
		r.link.Splice()
	case err == nil && r.endsConnection():
		r.link.Linger()
	case err == nil:
		return true
	case errors.Is(err, protocol.ErrCallerLeft), errors.Is(err, protocol.ErrPending):
	case errors.Is(err, protocol.ErrBrokenRequest):
		r.rejectRequest(errChunk)
	default:
		return r.failResponse(err)
	}
	return false
}

func (r *relay) forward() error {
	if !r.sent {
		r.send(protocol.Attempt{})
	}
	r.leaveReported = true // No handler is listening now.
	if _, err := r.Await(cmp.Or(r.timeout, protocol.Forever), nil); err != nil {
		return err
	}
	_, err := r.Relay(protocol.Delivery{})
	return err
}

// errBodyInDoubt is a final response to a request whose body was never asked for. Some clients then send
// the body and some the next request, and to guess wrong would be to take a body for a request.
var errBodyInDoubt = errors.New("the request's body may or may not follow")

// finish sends the end of the response, and the rest of an upload that the response did not wait for.
func (r *relay) finish() error {
	l := r.link
	if r.bodyWithheld() {
		return errBodyInDoubt
	}
	for {
		changed := l.FlushDown()
		if !r.upload.done() || l.Client.Unsent() {
			changed = r.pumpUpload() || changed
			changed = l.Upstream.Fill() || changed
			l.PassUpstreamFIN()
		}
		switch {
		case r.fault != nil:
			return r.fault
		case l.Client.Failed():
			return protocol.ErrCallerLeft
		case l.Upstream.Unsent():
		case r.upload.done() && !l.Client.Unsent():
			return nil
		case l.Upstream.Failed(), l.Client.Ended() && !l.Client.Unsent():
			return errUploadCut
		}
		l.Pause(changed)
	}
}

var errUploadCut = errors.New("the upload ended early, after the response was complete")

func (r *relay) rejectRequest(cause error) {
	switch {
	case r.maySplice():
		r.link.Splice()
	case r.committed:
		r.endEarly()
	default:
		reason := protocol.MalformedRequest
		if errors.Is(cause, errHeadTooLarge) {
			reason = protocol.HeadTooLarge
		}
		r.say(refusal(protocol.NewMessage(reason, r.policy, "", cause.Error())), false)
		r.link.Linger()
	}
}

func (r *relay) failResponse(err error) (reusable bool) {
	switch {
	case r.maySplice():
		r.link.Splice()
	case errors.Is(err, protocol.ErrNotTaken):
		r.passOnClose()
	case r.committed:
		r.endEarly()
	default:
		// The handler stopped listening when the client half-closed, but the client has not.
		return r.answer(refusal(protocol.FaultMessages(r.policy)[err]))
	}
	return false
}

// passOnClose gives the client the upstream's last words, and the same kind of close.
func (r *relay) passOnClose() {
	if r.maySplice() {
		r.link.Splice()
		return
	}
	r.link.Upstream.ForwardAll()
	r.link.WriteToClient(nil)
	if !r.link.Upstream.ReadFailed() {
		r.link.Linger()
	}
}

// endEarly closes after a committed response. Only a reset tells a client that a body framed by the close was cut.
func (r *relay) endEarly() {
	if r.download.framing == byClose && !r.download.done() {
		r.link.WriteToClient(nil)
		r.link.Reset()
		return
	}
	r.link.Linger()
}
