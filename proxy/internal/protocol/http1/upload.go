package http1

import (
	"bytes"
	"errors"
	"slices"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
)

// chunkAllowance is room for the framing of a retained body, which is kept as it came.
const chunkAllowance = 4 << 10

func (x *exchange) vetRequest(held []byte) (err error) {
	if x.upload, err = requestBody(&x.request); err != nil {
		return err
	}
	x.hasBody = !x.upload.done()
	n, err := x.upload.scan(held[x.request.size:], nil)
	x.requestVetted, x.uploadBegun = x.request.size+n, n > 0
	return err
}

func (x *exchange) retain() {
	x.retaining, x.retained.Max = true, protocol.MaxRetained
	if x.upload.framing == byChunks {
		x.retained.Max += chunkAllowance
	}
	x.retained.Add(x.link.Client.Held()[x.request.size:x.requestVetted])
}

// Suspend has nothing to stop, because bytes move only while the handler is in Await or Relay.
func (x *exchange) Suspend() protocol.Replay {
	return protocol.Replay{Replayable: x.replayable(), Untouched: !x.touched}
}

func (x *exchange) replayable() bool {
	switch {
	case x.committed || x.replied:
		return false
	case !x.sent:
		return true
	}
	_, whole := x.retained.Bytes()
	return x.retaining && whole && !errors.Is(x.fault, protocol.ErrBrokenRequest)
}

func (x *exchange) Send(attempt protocol.Attempt) {
	if !x.replayable() {
		return
	}
	x.copyHead() // Sending takes the head out of the connection's buffer.
	if attempt.Retain && !x.sent {
		x.retain()
	}
	x.send(attempt)
}

func (x *exchange) send(attempt protocol.Attempt) {
	client, again := &x.link.Client, x.sent
	x.dropAttempt()
	x.link.DialFor(attempt)
	x.setOutlive(attempt.Outlive)
	x.timeout = attempt.Timeout
	client.Forward(x.requestVetted)
	x.sent, x.requestVetted = true, 0
	if attempt.Target != nil {
		x.Request()
		client.Replace(x.copied.withTarget(attempt.Target))
	} else if again {
		body, _ := x.retained.Bytes()
		client.Replace(slices.Concat(x.copied.head, body))
	}
}

// dropAttempt closes the upstream connection, unless nothing is left on it.
func (x *exchange) dropAttempt() {
	if !x.sent {
		return
	}
	if x.collected {
		x.link.MarkReused()
	} else {
		x.link.DropUpstream()
	}
	x.attempt = attempt{response: head{isResponse: true}}
}

// pumpUpload forwards the request's body as it comes. After that it reads on to notice a hang-up.
func (x *exchange) pumpUpload() (changed bool) {
	client := &x.link.Client
	changed = client.Fill()
	if !x.upload.done() {
		n, err := x.upload.scan(client.Held(), nil)
		if x.retaining {
			x.retained.Add(client.Held()[:n])
		}
		client.Forward(n)
		x.uploadBegun = x.uploadBegun || n > 0
		if err != nil {
			x.fault = protocol.ErrBrokenRequest
		}
	}
	if x.upload.done() && len(client.Held()) > 0 {
		x.vetSurplus()
	}
	flushed := x.link.FlushUp()
	x.touched = x.touched || flushed
	return flushed || changed
}

// vetSurplus deals with bytes that follow a complete request. Only another request is held for its turn:
// the server may need the rest, or the FIN behind it, before it answers.
func (x *exchange) vetSurplus() {
	client := &x.link.Client
	for bytes.HasPrefix(client.Held(), []byte("\r\n")) {
		client.Forward(len("\r\n"))
	}
	switch {
	case x.committed && x.download.framing == byClose && !x.proxied: // No other response can follow, so this is no longer HTTP.
		client.ForwardAll()
	case x.maySplice() && !isBlank(client.Held()) && Recognize(client.Held()) == Unlike:
		x.fault = protocol.ErrBrokenRequest
	}
}

// bodyWithheld reports whether the client is holding its body back until it is told to continue.
func (x *exchange) bodyWithheld() bool {
	return x.request.expectsContinue && !x.continued && !x.uploadBegun && !x.upload.done()
}

func (x *exchange) uploadWaitsOnUpstream() bool {
	return x.upload.done() || x.link.Client.Unsent() || x.bodyWithheld()
}
