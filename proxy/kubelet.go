package proxy

import (
	"net/netip"
	"slices"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/discovery/targets"
	"github.com/fusebox-operator/fusebox/proxy/internal/protocol/detect"
	"github.com/fusebox-operator/fusebox/proxy/internal/uptime"
)

// probePatience is how long a busy kubelet may take between connecting and speaking.
const probePatience = 10 * time.Second

// kubelet is where probes come from, and what they are.
type kubelet struct {
	addresses []netip.Addr
	probes    targets.Probes
}

// probesOf returns the probes that a connection may be, or nil.
func (k kubelet) probesOf(a arrival) *targets.PortProbes {
	if !slices.Contains(k.addresses, a.from) {
		return nil
	}
	return k.probes[a.to.Port()]
}

// isBareProbe waits for a connection from the node to close unused, or to begin a declared HTTPS probe.
// One that says anything else, now or later, is judged like any other.
func (c *connection) isBareProbe(probes *targets.PortProbes, terms targets.ConnOptions) bool {
	l, patience := c.link, c.server.patience
	switch {
	case terms.Handler == nil:
		return false
	case terms.Handler.Passive():
		l.Dial() // Waiting must not hold up a server's greeting.
	case probes.TLS || probes.Requests():
		patience = max(patience, probePatience) // On this port the client speaks first.
	}
	for deadline := uptime.Now() + patience; ; {
		_, _ = l.Connected()
		changed := l.Client.FillHead()
		l.Upstream.Fill()
		said, now := l.Client.Held(), uptime.Now()
		switch {
		case len(said) == 0 && l.Client.Ended():
			return true
		case len(said) > 1 || len(said) == 1 && !probes.TLS:
			return probes.TLS && detect.Client(said) == detect.TLS
		case now >= deadline || l.Client.Ended() || l.Draining() || len(l.Upstream.Held()) > 0:
			return false
		}
		l.PauseUntil(changed, now, deadline)
	}
}
