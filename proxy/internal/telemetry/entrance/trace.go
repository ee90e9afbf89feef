package entrance

import (
	"bytes"
	"hash/maphash"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
)

// keys holds the hashes of a request's IDs, and 0 for those that it lacks. A trace or a span has one hash in
// every format, since an application may read one and write another.
type keys [6]uint64

// Spans tell apart the calls of one trace, where the application passes headers on as they came, or names the parent.
const (
	w3cTrace = iota
	w3cSpan
	b3Trace
	b3Span
	b3Parent
	requestID
)

var dash = []byte("-")

func keysOf(seed maphash.Seed, r *protocol.Request) (k keys) {
	var ids [len(k)][]byte
	for _, f := range r.Fields {
		switch {
		case f.Is("traceparent"): // VERSION-TRACE-SPAN-FLAGS
			if v := f.Value; len(v) >= 55 && v[2] == '-' && v[35] == '-' && v[52] == '-' {
				ids[w3cTrace], ids[w3cSpan] = v[3:35], v[36:52]
			}
		case f.Is("b3"): // TRACE-SPAN[-SAMPLED[-PARENT]], or SAMPLED alone
			if trace, rest, found := bytes.Cut(f.Value, dash); found {
				ids[b3Trace] = trace
				ids[b3Span], rest, _ = bytes.Cut(rest, dash)
				_, ids[b3Parent], _ = bytes.Cut(rest, dash)
			}
		case f.Is("x-b3-traceid"):
			ids[b3Trace] = f.Value
		case f.Is("x-b3-spanid"):
			ids[b3Span] = f.Value
		case f.Is("x-b3-parentspanid"):
			ids[b3Parent] = f.Value
		case f.Is("x-request-id"):
			ids[requestID] = f.Value
		}
	}
	k[w3cTrace], k[b3Trace] = hashHex(seed, ids[w3cTrace]), hashHex(seed, ids[b3Trace])
	k[w3cSpan] = hashSpan(seed, k[w3cTrace], ids[w3cSpan])
	k[b3Span], k[b3Parent] = hashSpan(seed, k[b3Trace], ids[b3Span]), hashSpan(seed, k[b3Trace], ids[b3Parent])
	if len(ids[requestID]) > 0 {
		k[requestID] = maphash.Bytes(seed, ids[requestID])
	}
	return k
}

// hashHex drops leading zeros, with which a 64-bit ID is padded to 128. An ID of zeros stands for none.
func hashHex(seed maphash.Seed, id []byte) uint64 {
	if id = bytes.TrimLeft(id, "0"); len(id) == 0 {
		return 0
	}
	return maphash.Bytes(seed, id)
}

func hashSpan(seed maphash.Seed, trace uint64, span []byte) uint64 {
	hash := hashHex(seed, span)
	if trace == 0 || hash == 0 {
		return 0
	}
	return 3*trace + hash // A root span's ID is often its trace's, so the two must not cancel out.
}
