package ratelimit

import "github.com/fusebox-operator/fusebox/proxy/spec"

// Demands returns what has lately been asked of each shared limit.
func (s *Set) Demands() (all []spec.Demand) {
	s.eachShared(func(l *limiter) { all = append(all, l.demand()) })
	return all
}

// Lease sets a shared limit's share. It ignores a lease for any other.
func (s *Set) Lease(lease spec.Lease) {
	s.eachShared(func(l *limiter) {
		if l.id == lease.LimitID {
			// Only the first lease brings tokens. Otherwise a share that went from pod to pod would be a new burst in each.
			first := l.lease == nil
			l.lease = new(min(max(0, lease.Share), 1))
			l.reconfigure(first)
		}
	})
}

// Leases returns the leases in force.
func (s *Set) Leases() (all []spec.Lease) {
	s.eachShared(func(l *limiter) {
		if l.lease != nil {
			all = append(all, spec.Lease{LimitID: l.id, Share: *l.lease})
		}
	})
	return all
}

func (s *Set) eachShared(do func(*limiter)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.limiters {
		if l.Shared {
			do(l)
		}
	}
}

func (l *limiter) share() float64 {
	switch {
	case !l.Shared:
		return 1
	case l.lease != nil:
		return *l.lease
	case l.Concurrent:
		return max(spec.FirstShare, 1/float64(max(1, l.Count)))
	}
	return spec.FirstShare
}
