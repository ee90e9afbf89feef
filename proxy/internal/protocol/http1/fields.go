package http1

import (
	"bytes"
	"slices"
	"sync"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
)

// requestCopy is a request's head, kept apart from the connection's buffer so that it outlasts being sent.
type requestCopy struct {
	protocol.Request
	head, version []byte
	// parsed is set once Request and version have been read from head. Most policies never ask for that.
	parsed bool
}

var requestCopies = sync.Pool{New: func() any { return new(requestCopy) }}

func (x *exchange) copyHead() {
	if x.copied == nil {
		c := requestCopies.Get().(*requestCopy)
		c.head, c.parsed = append(c.head[:0], x.link.Client.Held()[:x.request.size]...), false
		x.copied = c
	}
}

func (x *exchange) Request() *protocol.Request {
	x.copyHead()
	c := x.copied
	if c.parsed {
		return &c.Request
	}
	c.parsed = true
	first, fields := split(c.head, c.Fields[:0])
	c.Request = protocol.Request{Fields: fields, HasBody: x.hasBody, Upgrade: x.request.upgrade || x.request.isCONNECT}
	c.Method, first, _ = bytes.Cut(first, []byte(" "))
	c.Target, c.version, _ = bytes.Cut(first, []byte(" "))
	if host := slices.IndexFunc(fields, func(f protocol.Field) bool { return f.Is("host") }); host >= 0 {
		c.Authority = fields[host].Value
		c.Fields = slices.Delete(fields, host, host+1)
	}
	return &c.Request
}

func (c *requestCopy) release() {
	const worthKeeping = 256
	if cap(c.Fields) <= worthKeeping {
		requestCopies.Put(c)
	}
}

func (c *requestCopy) withTarget(target []byte) []byte {
	p := slices.Concat(c.Method, []byte(" "), target, []byte(" "), c.version, []byte("\r\n"))
	if c.Authority != nil {
		p = appendField(p, "Host", string(c.Authority))
	}
	p = appendFields(p, slices.DeleteFunc(slices.Clone(c.Fields), func(f protocol.Field) bool { return f.Is("accept-encoding") }))
	return append(p, "\r\n"...)
}

func (x *exchange) Response() *protocol.Response {
	response := &protocol.Response{Length: -1}
	if !x.answered {
		return response
	}
	response.Status = x.response.status
	if x.headTaken || x.replied {
		return response
	}
	_, fields := split(bytes.Clone(x.link.Upstream.Held()[:x.response.size]), nil)
	response.Fields = protocol.EndToEnd(fields)
	if x.response.hasLength && !x.response.badLength {
		response.Length = x.response.length
	}
	return response
}

// split takes a head that has been read, and appends its fields.
func split(head []byte, fields []protocol.Field) (firstLine []byte, all []protocol.Field) {
	for line := range bytes.Lines(head) {
		switch line = line[:len(line)-len("\r\n")]; {
		case len(line) == 0:
		case firstLine == nil:
			firstLine = line
		default:
			name, value, _ := bytes.Cut(line, []byte(":"))
			fields = append(fields, protocol.Field{Name: name, Value: trimSpace(value)})
		}
	}
	return firstLine, fields
}

func appendField[Text string | []byte](p []byte, name, value Text) []byte {
	return append(append(append(append(p, name...), ": "...), value...), "\r\n"...)
}

func appendFields(p []byte, fields []protocol.Field) []byte {
	for _, f := range fields {
		p = appendField(p, f.Name, f.Value)
	}
	return p
}
