package spec

// Version is the format of rules, of the feed and of a sidecar's saved rules.
// It changes only when an older reader would misread a newer writer.
const Version = 1

// Protocol says what counts as one call.
type Protocol string

const (
	// ProtocolAuto judges HTTP/1, h2c and gRPC by the request, and the rest by the connection.
	ProtocolAuto Protocol = "Auto"
	// ProtocolTCP judges everything by the connection.
	ProtocolTCP Protocol = "TCP"
)
