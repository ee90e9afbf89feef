// Package status decides what a policy's status says and which Events go with it. It does no I/O
// and takes the time as an argument.
//
// A circuit's state comes from package circuitstate. A new reason is a constant in api/v1alpha1/conditions.go,
// and is decided with its condition: ready.go for Ready, and enforced.go for Enforced, which leaves a policy with
// no sidecar to callers.go and targets.go.
//
// Decide is steady: given its own output as the previous status and the same facts, it returns that
// output again, so the reconciler writes only when something has happened. Budget says when it may.
package status
