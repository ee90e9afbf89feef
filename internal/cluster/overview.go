package cluster

import (
	"net/netip"

	"github.com/fusebox-operator/fusebox/internal/cluster/resolve"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// Published is a policy in force. Its parts are shared and never change.
type Published struct {
	Match *resolve.Policy
	Rules *spec.Policy
}

// InForce lists the policy "namespace/name", or every policy if that is empty, in no order.
func (s *Store) InForce(policy string) (list []Published) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for key, p := range s.published {
		if policy == "" || key == policy {
			list = append(list, Published{&p.match, &p.rules})
		}
	}
	return list
}

// Called names the Service that a call to address reaches, and the Server policy that applies to it there.
// Either may be empty.
func (s *Store) Called(address netip.AddrPort) (service, serverPolicy string) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	called, policy := s.index.Called(address)
	if called != nil {
		service = called.Key()
	}
	if policy != nil {
		serverPolicy = policy.Key()
	}
	return service, serverPolicy
}

// Serving returns the ServiceAccount of the pod "namespace/name", and the Services that select it.
func (s *Store) Serving(pod string) (account string, services []string) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.index.Serving(pod)
}
