// Package cluster is the operator's one index of pods, Services and published policies, with the cluster-wide bypass.
// The policy controller publishes into its Store and informers keep the rest up to date. The feed, the status
// controller and the dashboard all read it, and keep no copy of their own.
//
// Package resolve holds the data and decides which policy applies. The Store adds the lock, the compiled rules,
// and a Change that says exactly which answers may differ, so that its readers' work follows the size of a change
// and not that of the cluster.
package cluster
