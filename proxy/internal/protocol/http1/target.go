package http1

import (
	"bytes"
	"errors"
)

// maxAuthority is the longest DNS name, with a final dot and a port.
const maxAuthority = 253 + len(".:65535")

// These become the detail of a 400.
var (
	errNotForProxy = errors.New("this port is the Fusebox sidecar's forward proxy: send an absolute http:// URL, or CONNECT")
	errOwnTLS      = errors.New("the sidecar does not speak TLS for a client: use CONNECT for an https:// URL, or add its host to NO_PROXY")
	errAuthority   = errors.New("the target does not name a server: write a host, and a port from 1 to 65535")
)

// proxyTarget is the first line of a request to a forward proxy. Its parts are within the head.
type proxyTarget struct {
	method, authority []byte
	// rest begins after the authority and runs to the end of the head.
	rest []byte
}

func readProxyTarget(head []byte, isCONNECT bool) (proxyTarget, error) {
	method, rest, _ := cut(bytes.TrimLeft(head, "\r\n"), ' ')
	end := bytes.IndexByte(rest, ' ')
	if !isCONNECT {
		scheme, _, isURL := bytes.Cut(rest[:end], []byte("://"))
		switch {
		case isURL && (equalFold(scheme, "https") || equalFold(scheme, "wss")):
			return proxyTarget{}, errOwnTLS
		case !isURL || !equalFold(scheme, "http") && !equalFold(scheme, "ws"):
			return proxyTarget{}, errNotForProxy
		}
		rest = rest[len(scheme)+len("://"):]
		end = bytes.IndexAny(rest, "/?# ")
	}
	authority := rest[bytes.LastIndexByte(rest[:end], '@')+1 : end]
	if _, port, ok := SplitAuthority(authority); !ok || isCONNECT && port == 0 {
		return proxyTarget{}, errAuthority
	}
	return proxyTarget{method, authority, rest[end:]}, nil
}

// SplitAuthority returns the host, without an IPv6 address's brackets, and the port, or 0 if none is written.
func SplitAuthority(authority []byte) (host []byte, port uint16, ok bool) {
	host, digits, _ := cut(authority, ':')
	if inner, isIPv6 := bytes.CutPrefix(authority, []byte("[")); isIPv6 {
		var closed, hasColon bool
		host, digits, closed = cut(inner, ']')
		if digits, hasColon = bytes.CutPrefix(digits, []byte(":")); !closed || !hasColon && len(digits) > 0 {
			return nil, 0, false
		}
	}
	n, _ := decimal(digits)
	validHost := len(host) > 0 && len(authority) <= maxAuthority
	validPort := len(digits) == 0 || 0 < n && n <= 65535
	return host, uint16(n), validHost && validPort
}

// toOriginForm rewrites the head without the scheme, the authority and the Proxy-* headers. The result
// ends where the head did, so that the body still follows it; freed is how many bytes it leaves at the front.
func (t proxyTarget) toOriginForm(head []byte) (freed int) {
	isOPTIONS := string(t.method) == "OPTIONS"
	p := append(append(head[:0], t.method...), ' ')
	switch {
	case t.rest[0] == ' ' && isOPTIONS:
		p = append(p, '*')
	case t.rest[0] != '/':
		p = append(p, '/')
	}
	const hopPrefix = "proxy-"
	for line := range bytes.Lines(t.rest) {
		if !equalFold(line[:min(len(line), len(hopPrefix))], hopPrefix) {
			p = append(p, line...)
		}
	}
	freed = len(head) - len(p)
	copy(head[freed:], p)
	return freed
}
