package proxytest

import (
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
)

// Answered returns a call that its target answers with status, after took.
func Answered(status int, took time.Duration) protocol.Exchange {
	return &exchange{status: status, took: took}
}

// exchange is a call that its target has already answered.
type exchange struct {
	protocol.Exchange
	status int
	took   time.Duration
}

func (*exchange) Kind() protocol.Kind   { return protocol.HTTP }
func (*exchange) Send(protocol.Attempt) {}
func (x *exchange) Await(time.Duration) (protocol.Status, error) {
	return protocol.Status{HTTP: x.status}, nil
}
func (x *exchange) Relay([]protocol.Field) (protocol.Status, error) {
	return protocol.Status{HTTP: x.status}, nil
}
func (x *exchange) Waited() time.Duration { return x.took }
func (*exchange) Reply(protocol.Refusal)  {}
