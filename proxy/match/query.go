package match

import "bytes"

// findParameter returns the raw value of the first parameter with that name, and where its pair is in query.
func findParameter(query []byte, name string) (value []byte, start, end int, found bool) {
	for ; start < len(query); start = end + 1 {
		pair, _, _ := bytes.Cut(query[start:], []byte("&"))
		end = start + len(pair)
		if written, value, _ := bytes.Cut(pair, []byte("=")); decodesTo(written, name) {
			return value, start, end, true
		}
	}
	return nil, 0, 0, false
}

func decodesTo(raw []byte, want string) bool {
	for len(raw) > 0 && len(want) > 0 {
		c, size := unescapeQuery(raw)
		if c != want[0] {
			return false
		}
		raw, want = raw[size:], want[1:]
	}
	return len(raw) == 0 && len(want) == 0
}

func appendQueryValue(dst, raw []byte) []byte {
	for len(raw) > 0 {
		c, size := unescapeQuery(raw)
		dst, raw = append(dst, c), raw[size:]
	}
	return dst
}

func unescapeQuery(text []byte) (c byte, size int) {
	if text[0] == '+' {
		return ' ', 1
	}
	return unescape(text)
}
