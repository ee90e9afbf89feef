// Package capture sends a pod's outbound TCP connections, and those to its inbound ports, to the sidecar, and fails open.
//
// Run, in an init container with NET_ADMIN, installs one nftables table. Its redirect holds only
// while the set "alive" has an element, and the element expires unless the unprivileged sidecar
// keeps calling Heartbeat. OriginalDestination tells the sidecar where a redirected connection was going.
//
// The inbound redirect lapses in the same way, but only for the ports that had no access list at the last Inbound.Heartbeat.
// The others fail closed.
package capture
