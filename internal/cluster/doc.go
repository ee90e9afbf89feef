// Package cluster is the store of what sidecars should enforce. The policy reconciler publishes
// compiled policies into it, informers keep its Services, pods, EndpointSlices and bypass, and the feed reads it.
//
// Package resolve makes every decision. The store adds the lock, the compiled policies, the callers,
// and word of exactly which answers a change may have altered, so that the feed's work follows the
// size of the change and not that of the cluster.
package cluster
