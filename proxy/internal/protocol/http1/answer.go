package http1

import (
	"errors"
	"net/http"
	"strconv"
	"sync"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
)

// maxDrain is how much of a refused request's body is read to keep its connection usable.
const maxDrain = 64 << 10

const answerBufferSize = 16 << 10

var answerBuffers = sync.Pool{New: func() any { return new([answerBufferSize]byte) }}

func refusal(message *protocol.Message) protocol.Answer {
	return protocol.Answer{Refusal: protocol.Refusal{Message: message}}
}

// answer replies in the upstream's place, and reports whether the connection can take another request.
func (r *relay) answer(a protocol.Answer) (reusable bool) {
	pair := r.pair
	canSkipBody := !r.bodyWithheld() && r.upload.remaining <= maxDrain
	mustClose := !r.request.persistent() || pair.Draining() || errors.Is(r.err, protocol.ErrMalformedResponse)
	reusable = canSkipBody && !mustClose
	dialFailed := errors.Is(r.err, protocol.ErrConnectFailed) || errors.Is(r.err, protocol.ErrConnectTimeout)
	if r.proxied && dialFailed {
		r.gateway.Unreachable()
	}
	r.dropAttempt()
	pair.Client.Forward(r.requestParsed)
	pair.Client.Discard()
	r.writeAnswer(a, reusable)
	// What follows may take seconds, and must not keep a shared body in memory now that it is no longer counted.
	r.localAnswer = protocol.Answer{}
	if reusable = reusable && r.drainUpload(); !reusable {
		pair.Linger()
	}
	return reusable
}

func (r *relay) drainUpload() bool {
	client := &r.pair.Client
	for drained := 0; !r.upload.done(); {
		changed := client.Fill()
		n, err := r.upload.scan(client.Held(), nil)
		client.Forward(n)
		drained += client.Discard()
		if r.upload.done() {
			break
		}
		if err != nil || drained > maxDrain || client.Ended() {
			return false
		}
		r.pair.Pause(changed)
	}
	return true
}

func (r *relay) writeAnswer(a protocol.Answer, reusable bool) {
	buffer := answerBuffers.Get().(*[answerBufferSize]byte)
	defer answerBuffers.Put(buffer)

	var p, body []byte
	if a.Response != nil {
		p, body = r.appendResponse(buffer[:0], a.Response)
	} else {
		p, body = appendRefusal(buffer[:0], a.Refusal), a.Refusal.Problem
	}
	if !reusable {
		p = appendField(p, "Connection", "close")
	} else if r.request.http10 {
		p = appendField(p, "Connection", "keep-alive")
	}
	if p = append(p, "\r\n"...); r.request.isHEAD {
		body = nil
	}
	protocol.TrackSharedBytes(len(body))
	defer protocol.TrackSharedBytes(-len(body))
	together := min(len(body), cap(p)-len(p))
	r.pair.WriteToClient(append(p, body[:together]...))
	r.pair.WriteToClient(body[together:])
}

func (r *relay) appendResponse(p []byte, response *protocol.Response) (head, body []byte) {
	p = appendFields(appendStatusLine(p, response.Status), response.Fields)
	length := int64(len(response.Body))
	if r.request.isHEAD {
		length = response.Length
	}
	if length < 0 || response.Status == http.StatusNoContent || response.Status == http.StatusNotModified {
		return p, nil
	}
	return appendNumber(p, "Content-Length", length), response.Body
}

func appendRefusal(p []byte, refusal protocol.Refusal) []byte {
	p = appendStatusLine(p, refusal.Reason.HTTP)
	p = appendField(p, "Content-Type", protocol.ProblemJSON)
	p = appendNumber(p, "Content-Length", int64(len(refusal.Problem)))
	p = appendField(p, protocol.HeaderReason, refusal.Reason.Name)
	if refusal.Policy != "" {
		p = appendField(p, protocol.HeaderPolicy, refusal.Policy)
	}
	if refusal.Rule != "" {
		p = appendField(p, protocol.HeaderRule, string(refusal.Rule))
	}
	if refusal.RetryAfter > 0 {
		p = appendNumber(p, "Retry-After", refusal.RetryAfterSeconds())
	}
	return p
}

func appendStatusLine(p []byte, status int) []byte {
	p = strconv.AppendInt(append(p, "HTTP/1.1 "...), int64(status), 10)
	return append(append(append(p, ' '), http.StatusText(status)...), "\r\n"...)
}

func appendNumber(p []byte, name string, n int64) []byte {
	p = strconv.AppendInt(append(append(p, name...), ": "...), n, 10)
	return append(p, "\r\n"...)
}
