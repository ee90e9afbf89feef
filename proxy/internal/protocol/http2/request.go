package http2

import (
	"bytes"
	"net/http"
	"slices"
	"sync"

	"golang.org/x/net/http2/hpack"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
)

// requestCopy is a request's head in the form that filters read.
type requestCopy struct {
	protocol.Request
	// text holds the bytes of every name and value.
	text []byte
}

var requestCopies = sync.Pool{New: func() any { return new(requestCopy) }}

// Request implements protocol.Exchange.
func (st *stream) Request() *protocol.Request {
	if st.copied != nil {
		return &st.copied.Request
	}
	st.session.mu.Lock()
	defer st.session.unlock()
	c := requestCopies.Get().(*requestCopy)
	st.copied = c
	c.Request = protocol.Request{Fields: c.Fields[:0], GRPC: st.request.isGRPC, HasBody: st.request.hasBody}
	if st.requestHead != nil {
		c.fill(st.requestHead)
	}
	return &c.Request
}

func (c *requestCopy) fill(head *block) {
	c.text = slices.Grow(c.text[:0], head.size)
	hasCookie := false
	for i, f := range head.fields {
		switch {
		case f.Name == ":method":
			c.Method, c.Upgrade = c.keep(f.Value), f.Value == http.MethodConnect
		case f.Name == ":path":
			c.Target = c.keep(f.Value)
		case (f.Name == ":authority" || f.Name == "host") && len(c.Authority) == 0:
			c.Authority = c.keep(f.Value)
		case f.IsPseudo():
		case f.Name != "cookie":
			c.Fields = append(c.Fields, protocol.Field{Name: c.keep(f.Name), Value: c.keep(f.Value)})
		case !hasCookie:
			hasCookie = true
			c.Fields = append(c.Fields, protocol.Field{Name: c.keep(f.Name), Value: c.keepCookies(head.fields[i:])})
		}
	}
}

func (c *requestCopy) keep(text string) []byte {
	start := len(c.text)
	c.text = append(c.text, text...)
	return c.since(start)
}

// keepCookies joins the crumbs that HTTP/2 lets a Cookie header be split into. A rule that saw only the first could take one user for another.
func (c *requestCopy) keepCookies(fields []hpack.HeaderField) []byte {
	start := len(c.text)
	for i, f := range fields {
		if f.Name != "cookie" {
			continue
		}
		if i > 0 {
			c.text = append(c.text, "; "...)
		}
		c.text = append(c.text, f.Value...)
	}
	return c.since(start)
}

func (c *requestCopy) since(start int) []byte { return slices.Clip(bytes.Trim(c.text[start:], " \t")) }

func (c *requestCopy) release() {
	if cap(c.Fields) <= maxPooledFields && cap(c.text) <= maxFrameSize {
		requestCopies.Put(c)
	}
}
