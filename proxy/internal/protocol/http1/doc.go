// Package http1 relays HTTP/1.0 and HTTP/1.1. It reads a message only to find where it ends and how
// it went, and forwards the very bytes that it read: nothing is decoded, rewritten or allocated.
//
// head.go, line.go, body.go and chunks.go find the framing. exchange.go, upload.go and download.go present one
// request as a protocol.Exchange, and fields.go copies a head for the filters that ask to read one. relay.go takes
// a connection from one request to the next, and answer.go writes the sidecar's own replies.
//
// Where framing is in doubt, a connection under a policy is refused and closed, so that no request
// can slip past the rules inside another. A connection under no policy is spliced instead.
//
// proxied.go and target.go serve a forward proxy's client. Only there is a head rewritten, and nothing spliced in doubt.
package http1
