// Package http2 relays h2c and gRPC, and presents each stream as one protocol.Exchange. It knows no rule.
//
// It ends HTTP/2 on both sides, frame by frame, because net/http would reorder and invent headers and hide
// RST_STREAM codes. A session is one client connection and the upstream connections that serve it; each
// connection is a peer. A stream has a leg on the client's peer and one on an upstream's, and what one leg
// receives waits in the other's outbox until it may be sent.
//
// Each Send is an attempt, with a new leg on an upstream. A session keeps a pool of upstreams for each address
// that attempts name. What befalls the address that the client dialled is passed on to it; the rest is not.
//
// One mutex guards a whole session, and nothing blocks while holding it. Each peer has a goroutine that reads;
// workers write its output and run the handlers. A handler only decides: the bytes of a call are moved by
// whichever goroutine finds that they can move.
//
// A sender is granted no more window than the receiver has granted, so a stalled stream holds almost nothing
// here, and a small connection window bounds memory without letting one stream block the rest.
package http2
