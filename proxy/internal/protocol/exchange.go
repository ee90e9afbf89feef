package protocol

import (
	"errors"
	"math"
	"net/netip"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// Forever is the limit for an Await that never returns ErrPending.
const Forever = time.Duration(math.MaxInt64)

// Exchange is one call. It belongs to the goroutine that serves it, and only until Serve returns.
//
// Relay, Tee, Reply and Respond commit an answer. A relay holds back the bytes that complete the answer until
// Serve has returned, so a caller's next call always finds this one's outcome already counted.
type Exchange interface {
	// Kind says what the call is.
	Kind() Kind
	// Destination is the address that the caller dialled.
	Destination() netip.AddrPort
	// Request returns the request's head, which is valid until Serve returns and must not be changed. The relay
	// does this work only if asked, so it must first be asked before Send. For a connection it is empty.
	Request() *Request

	// Wait parks the call until it can receive from ready, which may be nil. It returns ErrPending after limit,
	// and ErrCallerLeft if the caller leaves. A call left uncommitted after that is dropped, not forwarded.
	Wait(ready <-chan struct{}, limit time.Duration) error

	// Retain keeps the upload, up to MaxRetained, so that Send can be called again. It must come before Send.
	Retain()
	// Replayable reports whether Send may be called again: nothing is committed, and all of the upload so far is retained.
	Replayable() bool
	// Untouched reports whether no attempt has sent any of the call to a server that might have acted on it.
	Untouched() bool

	// Send starts an attempt, and drops the one before. It does not wait.
	Send(Attempt)
	// Await waits for the final response's head, while the upload and any 1xx flow.
	// It returns ErrPending once Waited reaches limit, and may then be called again.
	Await(limit time.Duration) (Status, error)
	// Waited is how long this attempt has waited on the upstream: to connect, to take the upload or to answer.
	// Time spent waiting for the caller's upload is left out. After Relay it is how long the upstream had
	// been silent within a body of known length, and 0 for an open-ended stream, where silence is normal.
	Waited() time.Duration

	// Response returns a copy of the head that Await found, with no Body.
	Response() *Response
	// Relay forwards the response that Await found, to its end, and returns its status as the trailers left it.
	// marks are added to its head.
	Relay(marks []Field) (Status, error)
	// Tee is Relay that adds the decoded body to into. A response with trailers loses the copy. Under Attempt.Outlive
	// the caller's leaving is reported only once the copy is lost or OutliveBodyFor has passed.
	Tee(into *Copy) (Status, error)
	// Collect reads the decoded body into into, and forwards none of the response, whatever the caller does. It returns
	// ErrPending after limit and ErrTooLarge if the copy is lost. From then on only Reply, Respond or Send may follow.
	Collect(into *Copy, limit time.Duration) error

	// Reply refuses the call in the upstream's place, and drops any attempt under way.
	Reply(Refusal)
	// Respond is Reply with a whole response, which the relay does not change. A connection is reset.
	Respond(*Response)
}

// Holder is an Exchange of Kind Connection, which goes on after Serve has returned.
type Holder interface {
	// Hold has release called when the connection ends.
	Hold(release func())
}

// Kind is what makes up one call.
type Kind uint8

const (
	// HTTP is an HTTP request or a gRPC call.
	HTTP Kind = iota
	// Connection is a whole connection that carries TLS or some other protocol.
	Connection
	// Undetected is a connection on which nothing was said, so its protocol is unknown.
	Undetected
)

// Attempt says how to reach the upstream.
type Attempt struct {
	ConnectTimeout time.Duration
	// Fresh forbids a connection that has carried a call, which may be pinned to a bad pod.
	Fresh bool
	// Timeout, unless it is 0, bounds Waited for an attempt that is still unanswered when Serve returns, as after
	// a client's half-close. Nobody is judging it by then, but it must not hold its connections for ever.
	Timeout time.Duration
	// To, if it is valid, is dialled in place of the Destination.
	To netip.AddrPort
	// Target, if it is not nil, replaces the request's target, and the response is asked for with no content coding.
	// The request must have no body.
	Target []byte
	// Outlive keeps the attempt going until Serve returns, though the caller leaves, because others wait on it.
	// Await reports the leaving once, and may then be called again.
	Outlive bool
}

const (
	// MaxRetained is the largest upload that can be sent again.
	MaxRetained = 64 << 10
	// OutliveBodyFor bounds how long Tee reads on for others once its own caller has left.
	OutliveBodyFor = 5 * time.Second
)

// Status is what the upstream said of a call. The zero value is a connection that was accepted.
type Status struct {
	HTTP int
	// GRPC holds only if HasGRPC: after Await for a trailers-only reply, and otherwise after Relay.
	GRPC    spec.GRPCCode
	HasGRPC bool
}

// The errors of Await and Relay. They are returned as they are, never wrapped.
var (
	// ErrPending is no outcome yet.
	ErrPending = errors.New("the upstream has not answered yet")
	// ErrCallerLeft is a caller that closed, cancelled or ran out of its own gRPC deadline.
	ErrCallerLeft = errors.New("the caller left")
	// ErrBrokenRequest is an upload that is not valid. The relay answers it.
	ErrBrokenRequest = errors.New("the request is malformed")
	// ErrNotTaken is a call that met a reused connection as the server closed it, or a stream that the server
	// declined unprocessed. The relay passes that on, so that the caller's own retry works as it would have.
	ErrNotTaken = errors.New("the upstream closed an idle connection")
	// ErrNoResources is a connection that the sidecar could not make for want of descriptors, ports or memory.
	ErrNoResources = errors.New("the sidecar is out of file descriptors, ports or memory")
	// ErrTooLarge is a body that Collect had no room for.
	ErrTooLarge = errors.New("the upstream's response is too large to hold")

	ErrConnectFailed  = errors.New("the connection was refused, or the address is unreachable")
	ErrConnectTimeout = errors.New("the connection was not accepted within connectTimeout")
	ErrCut            = errors.New("the upstream closed the connection before its response was complete")
	ErrBrokenResponse = errors.New("the upstream's response is malformed, or its framing is ambiguous")
)
