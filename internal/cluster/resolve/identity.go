package resolve

import (
	"net/netip"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// Identify says who calls from an address, or returns the zero Caller.
//
// Unlike PodAt it does not guess. After a node restarts, an old pod can be given the address that a
// newer one still lists, so pods that list one address and differ leave it unknown.
func (x *Index) Identify(ip netip.Addr) (caller spec.Caller) {
	holders := x.podsAt[ip.Unmap()]
	for pod := range holders {
		if pod.StaleIPs || handedOver(pod, holders) {
			continue
		}
		held := spec.Caller{Namespace: pod.Namespace, ServiceAccount: pod.ServiceAccount}
		if caller != (spec.Caller{}) && caller != held {
			return spec.Caller{}
		}
		caller = held
	}
	return caller
}

// handedOver reports whether a pod that is being deleted has passed its address on to one that is no older.
func handedOver(pod *Pod, holders map[*Pod]struct{}) bool {
	if !pod.Terminating {
		return false
	}
	for other := range holders {
		if !other.Terminating && !other.StaleIPs && !other.Created.Before(pod.Created) {
			return true
		}
	}
	return false
}
