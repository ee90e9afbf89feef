package fallback

import (
	"bytes"
	"strings"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// response is a spec.FallbackResponse with its templates parsed.
type response struct {
	*spec.FallbackResponse
	contentType protocol.Field
	headers     []header
	body        spec.Template
}

type header struct {
	name  []byte
	value spec.Template
}

// newResponse returns nil if there are no rules, or Validate would refuse their templates.
func newResponse(rules *spec.FallbackResponse) *response {
	if rules == nil {
		return nil
	}
	r := &response{FallbackResponse: rules, contentType: protocol.NewField("Content-Type", strings.TrimSpace(rules.ContentType))}
	format, err := spec.ParseContentType(rules.ContentType)
	if err != nil {
		return nil
	}
	if r.body, err = format.ParseBody(rules.Body); err != nil {
		return nil
	}
	for _, h := range rules.Headers {
		value, err := spec.ParseHeaderValue(h.Value)
		if err != nil {
			return nil
		}
		r.headers = append(r.headers, header{[]byte(h.Name), value})
	}
	return r
}

// answers leaves out CONNECT, whose caller would take a 200 for an open tunnel.
func (r *response) answers(request *protocol.Request) bool {
	return r != nil && (!request.GRPC || r.GRPC != nil) && string(request.Method) != "CONNECT"
}

func (r *response) render(v values, extra []protocol.Field) *protocol.Response {
	answer := &protocol.Response{Status: r.Status, Fields: make([]protocol.Field, 0, 1+len(r.headers)+len(extra))}
	if v.request.GRPC {
		answer.Code, answer.Body = r.GRPC.Code, r.GRPC.Message
	} else {
		answer.Fields, answer.Body = append(answer.Fields, r.contentType), v.fill(r.body, maxBodyValue)
	}
	answer.Length = int64(len(answer.Body))
	for _, h := range r.headers {
		// An empty value may leave a space at either end, which HTTP/2 forbids.
		answer.Fields = append(answer.Fields, protocol.Field{Name: h.name, Value: bytes.Trim(v.fill(h.value, maxHeaderValue), " ")})
	}
	answer.Fields = append(answer.Fields, extra...)
	return answer
}
