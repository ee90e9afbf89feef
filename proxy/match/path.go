package match

import (
	"bytes"
	"strings"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// Path appends the normalised path of a request's target to dst. Escapes are decoded, but for those of
// spec.KeptEscaped; dot segments are resolved; doubled and trailing slashes are dropped. A target with no path,
// which is "*" or CONNECT's host and port, adds nothing.
func Path(dst, target []byte) []byte {
	_, path, _ := splitTarget(target)
	return appendNormal(dst, path)
}

var slash = []byte("/")

// splitTarget returns the scheme and authority of an absolute URL, the raw path, and the query without its "?".
func splitTarget(target []byte) (origin, path, query []byte) {
	path, query, _ = bytes.Cut(target, []byte("?"))
	if len(path) > 0 && path[0] == '/' {
		return nil, path, query
	}
	_, authority, absolute := bytes.Cut(path, []byte("://"))
	if !absolute {
		return path, nil, query
	}
	end := bytes.IndexByte(authority, '/')
	if end < 0 {
		return path, slash, query
	}
	end += len(path) - len(authority)
	return path[:end], path[end:], query
}

// isNormal may say no of a path that is, which costs only a copy.
func isNormal(path []byte) bool {
	var previous byte
	for _, c := range path {
		if c == '%' || previous == '/' && (c == '/' || c == '.') {
			return false
		}
		previous = c
	}
	return previous != '/' || len(path) == 1
}

func appendNormal(dst, path []byte) []byte {
	if isNormal(path) {
		return append(dst, path...)
	}
	root := len(dst)
	for len(path) > 0 {
		var segment []byte
		segment, path = nextSegment(path)
		start := len(dst)
		dst = appendSegment(append(dst, '/'), segment)
		switch string(dst[start+1:]) {
		case "", ".":
			dst = dst[:start]
		case "..":
			dst = dst[:root+max(0, bytes.LastIndexByte(dst[root:start], '/'))]
		}
	}
	if len(dst) == root {
		dst = append(dst, '/')
	}
	return dst
}

// nextSegment takes "/a/b" apart into "a" and "/b".
func nextSegment(path []byte) (segment, rest []byte) {
	for i := 1; i < len(path); i++ {
		if path[i] == '/' {
			return path[1:i], path[i:]
		}
	}
	return path[min(1, len(path)):], nil
}

func appendSegment(dst, segment []byte) []byte {
	const hex = "0123456789ABCDEF"
	for len(segment) > 0 {
		c, size := unescape(segment)
		if segment = segment[size:]; strings.IndexByte(spec.KeptEscaped, c) >= 0 {
			dst = append(dst, '%', hex[c>>4], hex[c&15])
		} else {
			dst = append(dst, c)
		}
	}
	return dst
}

// unescape reads the first byte of text. A percent sign that starts no escape stands for itself.
func unescape(text []byte) (c byte, size int) {
	if text[0] == '%' && len(text) >= 3 {
		if high, low := unhex(text[1]), unhex(text[2]); high|low < 16 {
			return high<<4 | low, 3
		}
	}
	return text[0], 1
}

func unhex(c byte) byte {
	switch lower := c | 0x20; {
	case '0' <= c && c <= '9':
		return c - '0'
	case 'a' <= lower && lower <= 'f':
		return lower - 'a' + 10
	}
	return 0xff
}
