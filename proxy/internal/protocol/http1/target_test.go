package http1

import (
	"bytes"
	"testing"
)

// Rewriting a head must not move the end of its message, whatever the head.
func FuzzOriginForm(f *testing.F) {
	f.Add([]byte("\r\nPOST http://u@[::1]:80?q HTTP/1.1\r\nProxy-A: b\r\nHost: h\r\nContent-Length: 3\r\n\r\n"))
	f.Add([]byte("OPTIONS ws://h HTTP/1.0\r\nTransfer-Encoding: chunked\r\nproxy-:\r\n\r\n"))
	f.Fuzz(func(t *testing.T, sent []byte) {
		var before, after head
		if before.read(sent) != nil || !before.complete {
			return
		}
		p := bytes.Clone(sent[:before.size])
		target, err := readProxyTarget(p, before.isCONNECT)
		if err != nil || before.isCONNECT {
			return
		}
		p = p[target.toOriginForm(p):]
		if err := after.read(p); err != nil || !after.complete || after.size != len(p) || !bytes.Equal(after.host(p), before.host(sent)) {
			t.Fatalf("%q became %q: %v", sent, p, err)
		}
		after.size, after.hostStart, after.hostEnd = before.size, before.hostStart, before.hostEnd
		if after != before || bytes.Contains(bytes.ToLower(p), []byte("\nproxy-")) {
			t.Fatalf("%q became %q", sent, p)
		}
	})
}
