// Package globallimit is the operator's part in the rules with scope: Namespace. Sidecars say what their callers
// want and what their circuits have seen. It answers with shares of a limit, and with trips.
//
// Two pure functions decide: divide (divide.go) and judge (judge.go). A limit (limit.go) moves its pods
// towards divide's answer (settle.go), cuts before rises, and a circuit (circuit.go) passes judge's on to those for whom it
// is news. A Member (member.go) checks what one stream says and marks what that changes; the Pool
// (pool.go) looks only at what is marked. Orders wait in the Member, the newest replacing the last, so a slow
// sidecar holds no queue. No call ever waits for any of this.
package globallimit
