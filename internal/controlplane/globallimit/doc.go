// Package globallimit is the operator's side of global rate limiting and shared circuits: the rules with scope: Namespace.
// Sidecars report their demand for each limit and their breakers' windows. It answers with leases, each a share
// of a limit, and with trips. No call ever waits for it.
//
// Two pure functions decide: divide splits a limit fairly (divide.go), and tripRule applies a breaker's thresholds to
// many pods' windows (trip.go). A limit moves its pods towards that split, lowering shares before it raises others
// (rebalance.go), and a circuit sends a trip to the pods that have not had it (circuit.go).
//
// A Session validates what one stream reports and schedules the rules that it affects, and the Coordinator evaluates only
// those. Updates wait in the Session, the newest replacing the last, so a slow sidecar builds up no queue.
package globallimit
