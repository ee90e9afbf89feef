// Package resolve holds the index of pods, Services and policies, and decides which policy applies to a call. It does no I/O.
//
// Index does its matching when a policy, Service or pod changes, so a lookup touches only the Services at one
// address and the policies that the caller's namespace can see on them. Policy.Covers and Policy.Ties give status
// the same answers for one policy. Server policies are matched separately, to the ports of the pods that their
// Services select (server.go).
//
// An address belongs to a Service only as its cluster IP, or as the IP of a pod that it selects in its own namespace.
// Kubernetes assigns both, so no namespace can claim another's traffic. Anyone can write an external IP or name, so those
// are never read. Anyone can write an EndpointSlice too, so it only says which of the Service's own pods are ready.
package resolve
