package proxy

// underPressure reports whether the sidecar should leave new connections with no policy alone.
// It keeps half of its connections for the destinations that have one.
func (s *Server) underPressure() bool { return 2*s.outbound.size() >= s.outbound.limit }
