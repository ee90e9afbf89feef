package proxy

import (
	"net/netip"
	"slices"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/discovery/targets"
	"github.com/fusebox-operator/fusebox/proxy/internal/protocol/detect"
	"github.com/fusebox-operator/fusebox/proxy/internal/uptime"
)

// probeTimeout is how long a busy kubelet may take between connecting and speaking.
const probeTimeout = 10 * time.Second

// kubelet is where probes come from, and what they are.
type kubelet struct {
	addresses []netip.Addr
	probes    targets.Probes
}

// probesOf returns the probes that a connection may be, or nil.
func (k kubelet) probesOf(a accepted) *targets.PortProbes {
	if !slices.Contains(k.addresses, a.from) {
		return nil
	}
	return k.probes[a.to.Port()]
}

// isBareProbe waits for a connection from the node to close unused, or to begin a declared HTTPS probe.
// One that sends anything else, now or later, is judged like any other.
func (c *connection) isBareProbe(probes *targets.PortProbes, options targets.ConnOptions) bool {
	pair, timeout := c.pair, c.server.detectionTimeout
	switch {
	case options.Handler == nil:
		return false
	case options.Handler.Passive():
		pair.Dial() // Waiting must not hold up a server's greeting.
	case probes.TLS || probes.Requests():
		timeout = max(timeout, probeTimeout) // On this port the client speaks first.
	}
	for deadline := uptime.Now() + timeout; ; {
		_, _ = pair.Connected()
		changed := pair.Client.FillHead()
		pair.Upstream.Fill()
		prefix, now := pair.Client.Held(), uptime.Now()
		switch {
		case len(prefix) == 0 && pair.Client.Ended():
			return true
		case len(prefix) > 1 || len(prefix) == 1 && !probes.TLS:
			return probes.TLS && detect.Client(prefix) == detect.TLS
		case now >= deadline || pair.Client.Ended() || pair.Draining() || len(pair.Upstream.Held()) > 0:
			return false
		}
		pair.PauseUntil(changed, now, deadline)
	}
}
