package spec

// The sidecar's ports in a pod, and the operator's port for the feed.
const (
	OutboundPort  = 14140
	InboundPort   = 14141
	HeartbeatPort = 14142
	AdminPort     = 14190
	FeedPort      = 9444
)

// IsSidecarPort reports whether the sidecar itself listens on a TCP port.
func IsSidecarPort(port int) bool {
	return port == OutboundPort || port == InboundPort || port == AdminPort
}

// DefaultSkipPorts returns the ports that capture leaves alone unless a pod asks for them or a policy names its target,
// because HTTP rules cannot help there.
func DefaultSkipPorts() []uint16 {
	return []uint16{22, 25, 53, 443, 465, 587, 1433, 2379, 3306, 4222, 5432, 5672, 6379, 6443, 9042, 9092, 11211, 27017}
}
