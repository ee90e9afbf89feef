package feed

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"

	"github.com/fusebox-operator/fusebox/internal/cluster"
	"github.com/fusebox-operator/fusebox/internal/cluster/resolve"
	"github.com/fusebox-operator/fusebox/internal/controlplane/reports"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

var errTooManySubscriptions = refusal{pastLimit, fmt.Sprintf("more than %d subscriptions: unsubscribe from idle addresses", spec.MaxSubscriptions)}

// view is what one sidecar is subscribed to and has been told.
type view struct {
	store  *cluster.Store
	hub    *hub
	member *member

	hosts   []cluster.BoundHost
	inbound []cluster.BoundPort
	// clients holds what the sidecar was told of each address that it follows.
	clients map[netip.Addr]spec.Caller
	// mu lets unbound read addresses. The stream takes it to change them, and never across a write.
	mu sync.Mutex
	// addresses is grouped by IP, because that is how the store announces changes. The answers are
	// pointers because the smallest map has room for eight, and most IPs have one.
	addresses     map[netip.Addr]map[netip.AddrPort]*cluster.Bound
	subscriptions int
	// rebound says that scope has changed since it was last taken.
	rebound bool
}

// subscribe returns one answer for each address, however often it is named: an answer can be hundreds of times the size.
func (v *view) subscribe(caller resolve.Caller, addresses []netip.AddrPort) ([]spec.Rules, error) {
	if len(addresses) > spec.MaxSubscriptions {
		return nil, errTooManySubscriptions
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	answers, answered := make([]cluster.Bound, 0, len(addresses)), map[netip.AddrPort]bool{}
	for _, address := range addresses {
		// A zone is text of any length, and no Service or pod has one.
		if !address.IsValid() || address.Addr().Zone() != "" {
			return nil, refusal{pastLimit, "a subscription must be an IP address and a port, with no zone"}
		}
		if answered[address] {
			continue
		}
		answered[address] = true
		ip := address.Addr().Unmap()
		before, subscribed := v.addresses[ip][address]
		if !subscribed {
			if v.subscriptions++; v.subscriptions > spec.MaxSubscriptions {
				return nil, errTooManySubscriptions
			}
			before = &cluster.Bound{}
		}
		if v.addresses[ip] == nil {
			v.addresses[ip] = map[netip.AddrPort]*cluster.Bound{}
			// Watching comes before looking, so that no change falls between the two.
			v.hub.watch(v.member, topic{ip: ip})
		}
		bound := v.store.Bind(caller, address)
		v.addresses[ip][address] = &bound
		v.rebound = v.rebound || !bound.Equal(*before) && (bound.Policy != nil || before.Policy != nil)
		answers = append(answers, bound)
	}
	return addressRules(answers), nil
}

func (v *view) unsubscribe(addresses []netip.AddrPort) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, address := range addresses {
		ip := address.Addr().Unmap()
		bound, subscribed := v.addresses[ip][address]
		if !subscribed {
			continue
		}
		v.subscriptions--
		v.rebound = v.rebound || bound.Policy != nil
		delete(v.addresses[ip], address)
		if len(v.addresses[ip]) == 0 {
			delete(v.addresses, ip)
			v.hub.unwatch(v.member, topic{ip: ip})
		}
	}
}

// unbound lists the subscriptions that no policy applies to.
func (v *view) unbound() (addresses []netip.AddrPort) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, ports := range v.addresses {
		for address, bound := range ports {
			if bound.Policy == nil {
				addresses = append(addresses, address)
			}
		}
	}
	return addresses
}

// refresh looks again at what is stale, and returns the answers that differ.
func (v *view) refresh(caller resolve.Caller, stale staleness) (updates []spec.Rules, identities []spec.Identity) {
	v.mu.Lock()
	defer v.mu.Unlock()
	served := v.serves()
	if (stale.inbound || stale.everything) && v.refreshInbound(caller) {
		updates = append(updates, v.inboundRules())
	}
	clients := stale.ips(true)
	if v.serves() != served {
		clients = maps.Keys(v.clients)
	}
	if (stale.hosts || stale.everything) && v.refreshHosts(caller) {
		updates = append(updates, v.hostRules())
	}
	ips := stale.ips(false)
	if stale.everything {
		ips = maps.Keys(v.addresses)
	}
	var changed []cluster.Bound
	for ip := range ips {
		for address, before := range v.addresses[ip] {
			if bound := v.store.Bind(caller, address); !bound.Equal(*before) {
				*before, v.rebound = bound, true
				changed = append(changed, bound)
			}
		}
	}
	return append(updates, addressRules(changed)...), v.reidentify(clients)
}

// firstRules returns what a sidecar is sent unasked: in one message, unless its host policies must follow in a second.
func (v *view) firstRules(caller resolve.Caller) []spec.Rules {
	v.refreshInbound(caller)
	v.refreshHosts(caller)
	inbound, hosts := v.inboundRules(), v.hostRules()
	both := spec.Rules{Policies: slices.Concat(inbound.Policies, hosts.Policies), Hosts: hosts.Hosts, Inbound: inbound.Inbound}
	bytes := 0
	for i := range both.Policies {
		bytes += cluster.Size(&both.Policies[i])
	}
	if bytes > cluster.MaxHostBytes {
		return []spec.Rules{inbound, hosts}
	}
	return []spec.Rules{both}
}

func (v *view) refreshHosts(caller resolve.Caller) (changed bool) {
	hosts := v.store.Hosts(caller)
	if slices.Equal(hosts, v.hosts) {
		return false
	}
	v.hosts, v.rebound = hosts, true
	return true
}

func (v *view) hostRules() spec.Rules {
	// Never nil: an empty list is what clears the sidecar's last host binding.
	update := spec.Rules{Hosts: []spec.HostBinding{}}
	for _, host := range v.hosts {
		update.Hosts = append(update.Hosts, host.Binding)
		update.Policies = append(update.Policies, *host.Policy)
	}
	return update
}

// takeScope returns what the sidecar may report on, if that has changed.
func (v *view) takeScope() (scope reports.Scope, changed bool) {
	if !v.rebound {
		return nil, false
	}
	v.rebound = false
	scope = reports.Scope{}
	for _, host := range v.hosts {
		scope.AddHost(host.Policy, host.Binding)
	}
	for _, port := range v.inbound {
		scope.AddInbound(port.Policy, port.Binding)
	}
	for _, ports := range v.addresses {
		for _, bound := range ports {
			if bound.Policy != nil {
				scope.AddAddress(bound.Policy, bound.Binding)
			}
			if bound.Owner != nil {
				scope.AddOwner(bound.Owner, bound.Binding)
			}
		}
	}
	return scope, true
}
