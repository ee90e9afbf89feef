// Package feed is the operator's end of the sidecars' streams: rules go down, reports come up.
//
// Every replica listens. A follower passes each connection on to the leader unread. The leader
// admits a connection (admit.go), learns its pod from its token (identity.go), and gives it a
// stream, for which goroutines act in turn (turn.go). A change in the rule store only marks the streams that it
// touches (hub.go); each then works out for itself what its sidecar lacks (view.go). So there is
// no queue of messages to bound, and a slow sidecar delays nobody else. What a sidecar says goes
// to the report store, the fleet's pool and the traffic store, within what it is bound to (account.go).
package feed
