// Package reports is the store of what sidecars say about themselves. The feed writes it, one
// Connection per stream, and the policy reconciler reads it one policy at a time. It also keeps
// each policy's recent transitions, which it finds by comparing a sidecar's report with the one before.
//
// A sidecar is believed only about the policies and circuits that the operator bound it to, and
// only within fixed sizes, so one tenant's pod cannot write into the status of a policy that it
// does not call. The store lives in the leader's memory; sidecars refill it when they reconnect.
package reports
