// Package feed is the operator's end of the sidecars' streams: rules go down, and reports come up.
//
// Every replica listens, and a follower forwards each connection to the leader unread (forward.go). The leader
// paces new connections (admission.go), authenticates each by its pod's token (auth.go, token.go), and serves
// it as a stream (stream.go), whose work runs one task at a time (serializer.go).
//
// A change in the cluster store only marks the streams that it affects (hub.go), and each of those works out what
// its sidecar lacks (subscriptions.go). So there is no queue of messages to bound, and a slow sidecar delays nobody
// else. What a sidecar sends goes to packages reports, globallimit and stats (sink.go).
package feed
