package sidecartest

// Ambiguous holds HTTP/1 messages, without their first line, whose framing two parsers could read differently.
var Ambiguous = map[string]string{
	"length and coding":      "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
	"differing lengths":      "Content-Length: 1\r\nContent-Length: 2\r\n\r\nab",
	"a list of lengths":      "Content-Length: 1, 2\r\n\r\nab",
	"a signed length":        "Content-Length: +1\r\n\r\na",
	"an empty length":        "Content-Length:\r\n\r\n",
	"a length too great":     "Content-Length: 18446744073709551617\r\n\r\na",
	"chunked twice":          "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
	"bare LF":                "A: b\nContent-Length: 0\r\n\r\n",
	"bare CR":                "A: b\rContent-Length: 0\r\n\r\n",
	"bare CR, and no LF":     "A: b\r\r",
	"folding":                "Content-Length: 0\r\nA: b\r\n c\r\n\r\n",
	"space before a colon":   "Content-Length : 0\r\n\r\n",
	"no colon":               "Content-Length\r\n\r\n",
	"a chunk of no size":     "Transfer-Encoding: chunked\r\n\r\nzz\r\n",
	"a chunk too great":      "Transfer-Encoding: chunked\r\n\r\n10000000000000001\r\na\r\n0\r\n\r\n",
	"a chunk that overruns":  "Transfer-Encoding: chunked\r\n\r\n1\r\nab\r\n0\r\n\r\n",
	"bare LF in a size line": "Transfer-Encoding: chunked\r\n\r\n1;a\nb\r\n0\r\n\r\n",
	"a folded trailer":       "Transfer-Encoding: chunked\r\n\r\n0\r\nA: b\r\n c\r\n\r\n",
}

// BrokenRequests returns HTTP/1 requests that a sidecar must refuse under a policy, by name.
func BrokenRequests() map[string]string {
	requests := map[string]string{
		"an unknown coding":   "POST / HTTP/1.1\r\nTransfer-Encoding: chunked, identity\r\n\r\n0\r\n\r\n",
		"chunks in HTTP/1.0":  "POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
		"a space in a target": "GET /a b HTTP/1.1\r\n\r\n",
		"not HTTP":            "\x00\x01\x02",
	}
	for name, rest := range Ambiguous {
		requests[name] = "POST / HTTP/1.1\r\n" + rest
	}
	return requests
}
