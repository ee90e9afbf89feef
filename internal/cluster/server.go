package cluster

import (
	"net/netip"
	"slices"

	"github.com/fusebox-operator/fusebox/internal/cluster/resolve"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// MaxInboundBytes bounds the Server policies of one pod, which travel in one message.
const MaxInboundBytes = spec.MaxMessageBytes * 3 / 4

// BoundPort is to a captured port what Bound is to an address.
type BoundPort struct {
	Binding spec.InboundBinding
	Policy  *spec.Policy
}

// Inbound returns the Server policies that a pod is sent, in order of port.
func (s *Store) Inbound(pod resolve.Caller) []BoundPort {
	s.mu.RLock()
	defer s.mu.RUnlock()
	sent, _ := s.splitInbound(pod.Namespace + "/" + pod.Name)
	return sent
}

func (s *Store) splitInbound(pod string) (sent []BoundPort, leftOut []string) {
	bytes := 0
	for _, binding := range s.index.Inbound(pod) {
		published := s.published[binding.Policy]
		if !slices.ContainsFunc(sent, func(port BoundPort) bool { return port.Policy == &published.rules }) {
			if bytes+published.size > MaxInboundBytes {
				leftOut = append(leftOut, binding.Policy)
				continue
			}
			bytes += published.size
		}
		sent = append(sent, BoundPort{Binding: binding, Policy: &published.rules})
	}
	return sent, leftOut
}

// Reach says where the Server policy "namespace/name" applies.
func (s *Store) Reach(policy string) resolve.Reach {
	s.mu.RLock()
	defer s.mu.RUnlock()
	reach := s.index.Reach(policy)
	for i, pod := range reach.Pods {
		_, leftOut := s.splitInbound(pod.Key())
		reach.Pods[i].LeftOut = slices.Contains(leftOut, policy)
	}
	return reach
}

// Identify says who calls from an address, or returns the zero Caller.
func (s *Store) Identify(ip netip.Addr) spec.Caller {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.index.Identify(ip)
}
