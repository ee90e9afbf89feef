package spec

import "net/netip"

// Fallback answers a call that was not served, with the first of Stale, Service and Response that can.
type Fallback struct {
	When     []FallbackTrigger `json:"when"`
	Stale    *Stale            `json:"stale,omitempty"`
	Service  *FallbackService  `json:"service,omitempty"`
	Response *FallbackResponse `json:"response,omitempty"`
}

// FallbackTrigger is why a call was not served.
type FallbackTrigger string

// Refused is by an open circuit, a full bulkhead, a rate limit or overload. Failed is a broken connection or a failing status.
const (
	Refused  FallbackTrigger = "Refused"
	TimedOut FallbackTrigger = "Timeout"
	Failed   FallbackTrigger = "Failure"
)

// Stale answers with the last good response to the same request.
type Stale struct {
	MaxAge Duration `json:"maxAge"`
}

// FallbackService is another Service in the policy's namespace.
type FallbackService struct {
	Name string `json:"name"`
	// Port is a name or a number as the policy wrote it, or empty for the Service's only port.
	Port string `json:"port,omitempty"`
	// Addresses is its cluster IPs with that port. The operator fills it in; with none, the Service cannot answer.
	Addresses     []netip.AddrPort `json:"addresses,omitempty"`
	MaxConcurrent int              `json:"maxConcurrent"`
}

// FallbackResponse is a fixed or templated answer.
type FallbackResponse struct {
	Status      int    `json:"status"`
	ContentType string `json:"contentType"`
	// Headers' values and Body are templates.
	Headers []NameValue `json:"headers,omitempty"`
	Body    string      `json:"body,omitempty"`
	// GRPC is the answer to gRPC calls. Without it they get none.
	GRPC *GRPCResponse `json:"grpc,omitempty"`
}

// GRPCResponse is a status and, if that is OK, one encoded message.
type GRPCResponse struct {
	Code    GRPCCode `json:"code"`
	Message []byte   `json:"message,omitempty"`
}

// FramingHeaders returns the headers that a relay writes itself, so that no stored or configured response may carry them.
func FramingHeaders() []string {
	return []string{"connection", "content-length", "keep-alive", "proxy-connection", "te", "trailer", "transfer-encoding", "upgrade"}
}
