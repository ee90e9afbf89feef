// Package reports stores what sidecars report about their circuits. The feed writes it, through one Connection for each
// stream, and the status controller and the dashboard read it. It also keeps each policy's recent transitions,
// which it finds by comparing a sidecar's report with the one before.
//
// A sidecar is trusted only about the policies and circuits that the operator bound it to, and only within
// fixed sizes, so one tenant's pod cannot write into the status of a policy that it does not call.
// The store lives in the leader's memory; sidecars refill it when they reconnect.
package reports
