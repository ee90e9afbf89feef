package targets

import (
	"github.com/fusebox-operator/fusebox/proxy/internal/discovery/identity"
	"github.com/fusebox-operator/fusebox/proxy/internal/filter"
	"github.com/fusebox-operator/fusebox/proxy/internal/filter/upstream"
	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/internal/telemetry/entrance"
)

// noPolicy stands for the policy in the answers of a port that has had no rules.
const noPolicy = "none"

var notReady = protocol.NewMessage(protocol.NotReady, noPolicy, "", "this pod's sidecar has not yet had its rules from the Fusebox operator")

// unjudged forwards a call as the relay would, but within Serve, so that it is an entrance until it has been answered.
var unjudged = upstream.Filter{Passive: true}

// InboundConn is one inbound connection. It is both the protocol.Router and the protocol.Handler of its calls.
type InboundConn struct {
	table  *Table
	port   *port
	client *identity.Client
	probes *PortProbes
}

// InboundConn begins a connection to a captured port. probes is nil unless the client may be the kubelet.
func (t *Table) OpenInbound(port uint16, client *identity.Client, probes *PortProbes) *InboundConn {
	return &InboundConn{table: t, port: t.ports[port], client: client, probes: probes}
}

// Denied reports whether an access rule keeps the client out, having waited to learn who a new one is.
func (v *InboundConn) Denied() bool {
	r := v.port.ruling.Load()
	return r != nil && r.target != nil && r.target.Denies(v.client, true)
}

// ConnOptions says how to treat the connection.
func (v *InboundConn) ConnOptions([]byte) ConnOptions {
	r := v.port.ruling.Load()
	if r == nil {
		return ConnOptions{Handler: v}
	}
	terms := termsOf(r.target)
	if r.target != nil {
		terms.Handler = v
		// A probe can be told only by reading it.
		terms.PerConnection = terms.PerConnection && !v.probes.Requests()
		// The application does not see so much as a denied client's connection.
		terms.DialAhead = terms.DialAhead && !r.target.Denies(v.client, false)
	}
	return terms
}

// Route implements protocol.Router.
func (v *InboundConn) Route([]byte) protocol.Handler { return v }

// JudgesRequests reports whether an HTTP/2 connection's calls should be told apart.
func (v *InboundConn) JudgesRequests() bool {
	r := v.port.ruling.Load()
	return r == nil || r.target != nil || v.table.wantsEntrances.Load()
}

// NeedsHost is false: the port alone decides the policy.
func (v *InboundConn) NeedsHost() bool { return false }

// Serve implements protocol.Handler.
func (v *InboundConn) Serve(x protocol.Exchange) {
	if v.probes.Has(x) {
		return
	}
	r := v.port.ruling.Load()
	if r == nil {
		x.Reply(protocol.Answer{Refusal: protocol.Refusal{Message: notReady}})
		return
	}
	var ticket entrance.Ticket
	if entrances := v.table.common.Entrances; entrances != nil && x.Info().Kind == protocol.HTTP {
		ticket = entrances.Enter(x.Request())
		defer ticket.Leave()
	}
	for ; r.target != nil; r = v.successor() {
		if r.target.ServeFrom(x, v.client) {
			return
		}
	}
	if ticket != (entrance.Ticket{}) {
		unjudged.Serve(x, filter.NewContext())
	}
}

// successor waits out the change of rules that retired a target, so that no call slips between two policies.
func (v *InboundConn) successor() *ruling {
	v.table.mu.Lock()
	defer v.table.mu.Unlock()
	return v.port.ruling.Load()
}

// Policy implements protocol.Handler.
func (v *InboundConn) Policy() string {
	if r := v.port.ruling.Load(); r != nil && r.target != nil {
		return r.target.Handler().Policy()
	}
	return noPolicy
}

// Passive implements protocol.Handler. Under Bypass it is false for a denied client, or a relay would splice what it cannot parse.
func (v *InboundConn) Passive() bool {
	r := v.port.ruling.Load()
	return r != nil && (r.target == nil || r.target.Handler().Passive() && !r.target.Denies(v.client, false))
}
