package resolve

import (
	"cmp"
	"net/netip"
	"slices"
)

// Called returns the Service that a call to address reaches, or nil, and the Server policy that judges it there, if any.
// Of a pod's Services, one with such a policy comes first, and then the first by name.
func (x *Index) Called(address netip.AddrPort) (called *Service, guard *Policy) {
	services, pod := x.reachedAt(address.Addr())
	for service := range services {
		ports := service.portsAt(pod, address.Port())
		var winner *Policy
		for policy := range x.guards(service) {
			if slices.ContainsFunc(ports, policy.Target.Port.Includes) && (winner == nil || precedence(policy, winner, service.Namespace) < 0) {
				winner = policy
			}
		}
		if len(ports) > 0 && (called == nil || cmp.Or(trueFirst(winner != nil, guard != nil), cmp.Compare(service.Name, called.Name)) < 0) {
			called, guard = service, winner
		}
	}
	return called, guard
}

// Serving returns the ServiceAccount of the pod "namespace/name", and the keys of the Services that select it.
func (x *Index) Serving(key string) (account string, services []string) {
	pod := x.pods[key]
	if pod == nil {
		return "", nil
	}
	for service := range x.servicesOf[pod] {
		services = append(services, service.Key())
	}
	return pod.ServiceAccount, services
}
