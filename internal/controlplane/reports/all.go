package reports

// All returns each pod's standings with its policies. A connected pod that is bound to no policy is there with none.
func (s *Store) All() map[Pod][]Sidecar {
	s.mu.RLock()
	defer s.mu.RUnlock()
	all := make(map[Pod][]Sidecar, len(s.connected))
	for uid := range s.connected {
		all[s.connections[uid].pod] = nil
	}
	for _, byPolicy := range s.byPod {
		for _, standing := range byPolicy {
			all[standing.Pod] = append(all[standing.Pod], standing.Sidecar)
		}
	}
	return all
}
