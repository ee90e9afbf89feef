package forward

import (
	"errors"
	"net/netip"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/internal/uptime"
)

// nextAddressAfter is how long a silent address is waited for when the name has another.
const nextAddressAfter = 2 * time.Second

// choose tries a name's addresses in turn, as the client would have. One under an enforced policy ends the search
// undialled, because the policy may forbid the dial, and must see it fail.
func (c *client) choose(authority []byte, addresses []netip.Addr, port uint16, tunnel bool) (s server, err error) {
	for i, ip := range addresses {
		s = server{address: netip.AddrPortFrom(ip, port)}
		if !c.Skips(s.address) {
			s.destination = c.Table.Open(s.address)
		}
		c.pair.Retarget(s.address)
		if tunnel {
			c.pair.DropUpstream() // A connection that has carried requests is no place to begin a tunnel.
		}
		isLast := i == len(addresses)-1
		handler := s.options(authority).Handler
		policyDials := handler != nil && (isLast || !handler.Passive())
		switch {
		case policyDials, isLast && !tunnel:
			return s, nil
		case isLast:
			err = c.dial(protocol.Forever, tunnel)
		default:
			err = c.dial(nextAddressAfter, tunnel)
		}
		if err == nil {
			return s, nil
		}
		s.close()
		c.pair.DropUpstream()
		if errors.Is(err, protocol.ErrCallerLeft) {
			break
		}
	}
	return server{}, err
}

func (c *client) dial(limit time.Duration, finLeaves bool) error {
	pair := c.pair
	pair.Dial()
	for deadline := uptime.After(uptime.Now(), limit); ; {
		connected, err := pair.Connected()
		now := uptime.Now()
		switch {
		case connected || err != nil:
			return err
		case pair.Client.Failed(), finLeaves && pair.Client.Closing():
			return protocol.ErrCallerLeft
		case now >= deadline:
			return protocol.ErrConnectFailed
		}
		pair.PauseUntil(false, now, deadline)
	}
}
