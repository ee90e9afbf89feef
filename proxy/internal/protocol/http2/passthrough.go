package http2

import "github.com/fusebox-operator/fusebox/proxy/internal/transport/connpair"

// This file passes an HTTP/2 connection through untouched, following only where the server's frames end.
// That is enough to ask the client, when a policy arrives or the sidecar drains, to finish its calls
// and make its next ones on a new connection.

const (
	typeHeaders      = 1
	typeSettings     = 4
	typePushPromise  = 5
	typeGoAway       = 7
	typeContinuation = 9
	flagEndHeaders   = 4
)

// The highest possible last stream and NO_ERROR: every call already sent will still be answered.
var graceful = []byte{0, 0, 8, typeGoAway, 0, 0, 0, 0, 0, 0x7f, 0xff, 0xff, 0xff, 0, 0, 0, 0}

// Passthrough blocks until the connection is over. It sends one GOAWAY, as soon as wanted returns true and the protocol allows.
func Passthrough(l *connpair.Pair, wanted func() bool) {
	l.Dial()
	for f := new(frames); !f.done && !l.Upstream.Ended(); {
		changed := l.Upstream.Fill()
		stop := wanted()
		l.Upstream.Forward(f.scan(l.Upstream.Held(), stop))
		if stop && f.atRest() {
			l.WriteToClient(graceful)
			break
		}
		if !l.SpliceTurn(changed || f.done) {
			return
		}
	}
	l.Splice()
}

// frames follows the server's side of the connection.
type frames struct {
	// left is what remains of the present frame.
	left          int
	begun         bool
	inHeaderBlock bool
	// done is set when no GOAWAY of ours may follow: the server has sent its own, or does not speak HTTP/2.
	done bool
}

// atRest reports whether a frame may be put in here.
func (f *frames) atRest() bool { return f.begun && f.left == 0 && !f.inHeaderBlock && !f.done }

// scan returns how many bytes of p may pass. It holds back part of a frame header, and with stop all after the first rest.
func (f *frames) scan(p []byte, stop bool) (n int) {
	for !f.done {
		payload := min(f.left, len(p)-n)
		n, f.left = n+payload, f.left-payload
		if stop && f.atRest() || len(p)-n < frameHeaderSize {
			break
		}
		header := p[n:]
		kind, flags := header[3], header[4]
		f.left = frameHeaderSize + (int(header[0])<<16 | int(header[1])<<8 | int(header[2]))
		f.done = kind == typeGoAway || !f.begun && kind != typeSettings
		f.inHeaderBlock = (kind == typeHeaders || kind == typePushPromise || kind == typeContinuation) && flags&flagEndHeaders == 0
		f.begun = true
	}
	return n
}
