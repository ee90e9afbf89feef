package proxytest

import (
	"time"

	"github.com/fusebox-operator/fusebox/proxy/call"
)

// Answered returns a call that its target answers with status, after took.
func Answered(status int, took time.Duration) call.Exchange {
	return &exchange{status: status, took: took}
}

// exchange is a call that its target has already answered.
type exchange struct {
	call.Exchange
	status int
	took   time.Duration
}

func (*exchange) Kind() call.Kind                            { return call.HTTP }
func (*exchange) Send(call.Attempt)                          {}
func (x *exchange) Await(time.Duration) (call.Status, error) { return call.Status{HTTP: x.status}, nil }
func (x *exchange) Relay([]call.Field) (call.Status, error)  { return call.Status{HTTP: x.status}, nil }
func (x *exchange) Waited() time.Duration                    { return x.took }
func (*exchange) Reply(call.Refusal)                         {}
