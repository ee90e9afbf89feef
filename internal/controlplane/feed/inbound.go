package feed

import (
	"fmt"
	"iter"
	"net/netip"
	"slices"

	"github.com/fusebox-operator/fusebox/internal/cluster/resolve"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

var errTooManyClients = refusal{pastLimit, fmt.Sprintf("more than %d clients to identify: forget the idle ones", spec.MaxIdentified)}

func (v *view) refreshInbound(pod resolve.Caller) (changed bool) {
	inbound := v.store.Inbound(pod)
	if slices.Equal(inbound, v.inbound) {
		return false
	}
	v.inbound, v.rebound = inbound, true
	return true
}

func (v *view) inboundRules() spec.Rules {
	// Never nil: a sidecar that captures a port waits for this list, even if it is empty.
	update := spec.Rules{Inbound: []spec.InboundBinding{}}
	for _, port := range v.inbound {
		update.Inbound = append(update.Inbound, port.Binding)
		if !slices.ContainsFunc(update.Policies, func(p spec.Policy) bool { return p.Name == port.Policy.Name }) {
			update.Policies = append(update.Policies, *port.Policy)
		}
	}
	return update
}

// serves reports whether the sidecar is bound to a Server policy, and so may learn who its clients are.
func (v *view) serves() bool { return len(v.inbound) > 0 }

// identify follows more clients, and returns an answer for each.
func (v *view) identify(ips []netip.Addr) ([]spec.Identity, error) {
	if len(ips) > spec.MaxIdentified {
		return nil, errTooManyClients
	}
	answers := make([]spec.Identity, len(ips))
	for i, ip := range ips {
		if !ip.IsValid() || ip.Zone() != "" || ip.Is4In6() {
			return nil, refusal{pastLimit, "a client to identify must be a plain IPv4 or IPv6 address, with no zone"}
		}
		if _, followed := v.clients[ip]; !followed {
			if len(v.clients) == spec.MaxIdentified {
				return nil, errTooManyClients
			}
			// Watching comes before looking, so that no change falls between the two.
			v.hub.watch(v.member, topic{ip: ip, client: true})
		}
		v.clients[ip] = v.callerAt(ip)
		answers[i] = spec.Identity{IP: ip, Caller: v.clients[ip]}
	}
	return answers, nil
}

func (v *view) forget(ips []netip.Addr) {
	for _, ip := range ips {
		if _, followed := v.clients[ip]; followed {
			delete(v.clients, ip)
			v.hub.unwatch(v.member, topic{ip: ip, client: true})
		}
	}
}

// reidentify looks again at some clients, and returns the answers that differ.
func (v *view) reidentify(ips iter.Seq[netip.Addr]) (changed []spec.Identity) {
	for ip := range ips {
		before, followed := v.clients[ip]
		if caller := v.callerAt(ip); followed && caller != before {
			v.clients[ip] = caller
			changed = append(changed, spec.Identity{IP: ip, Caller: caller})
		}
	}
	return changed
}

// callerAt tells a sidecar with no Server policy nothing. Refusing its stream would punish one whose
// policy was deleted while its question was on the way.
func (v *view) callerAt(ip netip.Addr) spec.Caller {
	if !v.serves() {
		return spec.Caller{}
	}
	return v.store.Identify(ip)
}
