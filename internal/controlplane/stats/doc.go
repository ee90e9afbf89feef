// Package stats keeps the recent calls of every sidecar, summed over each workload's pods, and draws the call tree.
//
// A row is one kind of call of one workload: a short ring of counts and latency histograms, which merge by addition.
// A pod holds only its calls in flight, so memory grows with workloads far more than with replicas. Any view,
// such as a node of the tree or a circuit, is a sum of rows.
//
// A sidecar's report is accepted only for the policies that it is bound to, and
// only writes its own workload's rows.
// The store lives in the leader's memory, and a new leader starts with none.
package stats
