package feedtest

import (
	"net/netip"
	"slices"

	"github.com/fusebox-operator/fusebox/proxy/internal/discovery/identity"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// Inbound returns the inbound bindings, which are nil until some are received.
func (s *Sidecar) Inbound() []spec.InboundBinding {
	defer s.lock()()
	return s.inbound
}

// CalledFrom is what an open connection from an address does. The function returns whose the address now is.
func (s *Sidecar) CalledFrom(ip netip.Addr) func() spec.Caller {
	client := s.callers.Open(ip)
	return func() spec.Caller { return client.Origin(identity.Nothing).Caller }
}

// SetGlobalUsage says what the sidecar's shared rules hold.
func (s *Sidecar) SetGlobalUsage(use spec.GlobalUsage) {
	defer s.lock()()
	s.use = use
}

// GlobalUpdates returns every lease and trip received, oldest first.
func (s *Sidecar) GlobalUpdates() spec.GlobalUpdate {
	defer s.lock()()
	return spec.GlobalUpdate{Leases: slices.Clone(s.orders.Leases), Trips: slices.Clone(s.orders.Trips)}
}

// AddStats is what calls do.
func (s *Sidecar) AddStats(stats ...spec.Stats) {
	defer s.lock()()
	s.stats = append(s.stats, stats...)
}

// Callers implements control.Sidecar.
func (s *Sidecar) Callers() *identity.Cache { return s.callers }

// GlobalUsage implements control.Sidecar.
func (s *Sidecar) GlobalUsage() (use spec.GlobalUsage, shared bool) {
	defer s.lock()()
	return s.use, len(s.policies) > 0
}

// ApplyGlobalUpdate implements control.Sidecar.
func (s *Sidecar) ApplyGlobalUpdate(orders spec.GlobalUpdate) {
	defer s.lock()()
	s.orders.Leases, s.orders.Trips = append(s.orders.Leases, orders.Leases...), append(s.orders.Trips, orders.Trips...)
}

// Leases implements control.Sidecar.
func (s *Sidecar) Leases() (last []spec.Lease) {
	for _, lease := range s.GlobalUpdates().Leases {
		last = append(slices.DeleteFunc(last, func(l spec.Lease) bool { return l.LimitID == lease.LimitID }), lease)
	}
	return last
}

// Stats implements control.Sidecar.
func (s *Sidecar) Stats() (stats []spec.Stats) {
	defer s.lock()()
	stats, s.stats = s.stats, nil
	return stats
}
