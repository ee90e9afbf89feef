// Package feed is the sidecar's end of the feed: one TLS stream to the operator, on which it
// subscribes to addresses, receives rules, learns who its clients are, and reports its circuits, demand and calls.
//
// The client holds no rules of its own. It carries changes between the stream and a Sidecar, and
// reads the Sidecar's whole state whenever it is signalled, so nothing queues and no call waits on
// it. What it has learned is saved, so that a restarted sidecar enforces it without the operator.
package feed
