// Package forward makes the sidecar a forward proxy, for pods whose connections cannot be redirected.
//
// The client names each server instead of dialling it. This package turns the name into the address that the client
// would have dialled, so that the call meets the policy that it would have met. Package http1 reads the requests.
package forward

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/discovery/targets"
	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/internal/protocol/http1"
	"github.com/fusebox-operator/fusebox/proxy/internal/protocol/tcp"
	"github.com/fusebox-operator/fusebox/proxy/internal/transport/connpair"
	"github.com/fusebox-operator/fusebox/proxy/internal/uptime"
)

// maxServers bounds the servers that one connection remembers. Past it the earliest is forgotten, and found again if need be.
const maxServers = 16

// Proxy is what the forward proxy's connections share.
type Proxy struct {
	Table *targets.Table
	DNS   *DNSCache
	// Skips reports whether calls to an address are under no policy, as when capture leaves them alone.
	Skips func(netip.AddrPort) bool
}

// Serve relays a client's requests. If it opens a tunnel to an address that is not skipped, relay is given the rest.
func (p *Proxy) Serve(pair *connpair.Pair, relay func(*targets.Destination)) {
	c := &client{Proxy: p, pair: pair}
	defer c.forget(func(server) bool { return true })
	if !http1.ServeProxied(pair, c) {
		return
	}
	if destination := c.servers[0].destination; destination != nil {
		relay(destination)
	} else {
		pair.Splice()
	}
}

// client is one connection's http1.Gateway.
type client struct {
	*Proxy
	pair    *connpair.Pair
	servers []server
}

// server is where a connection's calls to one authority go.
type server struct {
	authority string
	address   netip.AddrPort
	// destination is nil if the address is skipped.
	destination *targets.Destination
	checkAt     time.Duration
}

func (s server) options(authority []byte) targets.ConnOptions {
	if s.destination == nil {
		return targets.ConnOptions{}
	}
	return s.destination.ConnOptions(authority)
}

func (s server) close() {
	if s.destination != nil {
		s.destination.Close()
	}
}

func (c *client) Direct(authority []byte) (protocol.Router, error) {
	s, err := c.find(authority, false)
	if err != nil {
		return nil, err
	}
	if s.address != c.pair.Destination() {
		c.pair.Retarget(s.address)
	}
	if s.destination == nil {
		return nil, nil
	}
	// Under target.protocol: TCP a call is a connection, so each new connection to the server is judged as one.
	if options := s.options(authority); options.PerConnection && !c.pair.Reused() {
		c.pair.Release()
		if !tcp.Admit(c.pair, options.Handler, protocol.Connection) {
			return nil, protocol.ErrCallerLeft
		}
	}
	return s.destination, nil
}

func (c *client) Unreachable() {
	c.forget(func(s server) bool { return s.address == c.pair.Destination() })
}

func (c *client) Tunnel(authority []byte) error {
	c.forget(func(server) bool { return true })
	_, err := c.find(authority, true)
	return err
}

// find keeps to one address for as long as the name has it, as a connection made by the client itself would.
func (c *client) find(authority []byte, tunnel bool) (server, error) {
	known := slices.IndexFunc(c.servers, func(s server) bool { return s.authority == string(authority) })
	if known >= 0 && uptime.Now() < c.servers[known].checkAt {
		return c.servers[known], nil
	}
	host, port, _ := http1.SplitAuthority(authority) // The relay has checked it.
	addresses, err := c.DNS.Lookup(string(host), func(ready <-chan struct{}, limit time.Duration) error {
		return c.pair.Wait(ready, limit, tunnel)
	})
	if err != nil {
		return server{}, err
	}
	c.pair.DropStale() // The server may have closed its connection during the wait.
	checkAt := uptime.Now() + freshFor
	if known >= 0 && slices.Contains(addresses, c.servers[known].address.Addr()) {
		c.servers[known].checkAt = checkAt
		return c.servers[known], nil
	}
	c.forget(func(s server) bool { return s.authority == string(authority) })
	if len(c.servers) == maxServers {
		earliest := c.servers[0].authority
		c.forget(func(s server) bool { return s.authority == earliest })
	}
	s, err := c.choose(authority, addresses, cmp.Or(port, 80), tunnel)
	if err == nil {
		s.authority, s.checkAt = string(authority), checkAt
		c.servers = append(c.servers, s)
	}
	return s, err
}

func (c *client) forget(which func(server) bool) {
	c.servers = slices.DeleteFunc(c.servers, func(s server) bool {
		gone := which(s)
		if gone {
			s.close()
		}
		return gone
	})
}
