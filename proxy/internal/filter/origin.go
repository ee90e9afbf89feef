package filter

import (
	"net/netip"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// Origin is the client of an inbound call. It never changes, so the calls from one address share it.
type Origin struct {
	IP     netip.Addr
	Caller spec.Caller
	// Name is Caller as a key's value, and empty if the caller is unknown.
	Name []byte
}

// NewOrigin returns the origin of the calls from an address.
func NewOrigin(ip netip.Addr, caller spec.Caller) *Origin {
	return &Origin{IP: ip, Caller: caller, Name: []byte(caller.String())}
}

// Key returns the value of a key for a call. It may use the spare capacity of dst, as match.Match.Key does.
func (rc *Context) Key(dst []byte, key spec.Key, x protocol.Exchange) (value []byte, found bool) {
	switch {
	case key.InRequest():
		return rc.Match.Key(dst, key, x.Request())
	case rc.From == nil:
		return nil, false
	case key.From == spec.FromCaller:
		return rc.From.Name, len(rc.From.Name) > 0
	}
	return rc.From.IP.AppendTo(dst[len(dst):]), true
}
