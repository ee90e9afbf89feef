package http1

// These do what package bytes does, for ASCII and a few bytes at a time. The compiler inlines these, and not those.

func isSpace(c byte) bool { return c == ' ' || c == '\t' }

func trimSpace(p []byte) []byte {
	for len(p) > 0 && isSpace(p[0]) {
		p = p[1:]
	}
	for len(p) > 0 && isSpace(p[len(p)-1]) {
		p = p[:len(p)-1]
	}
	return p
}

func cut(p []byte, separator byte) (before, after []byte, found bool) {
	for i, c := range p {
		if c == separator {
			return p[:i], p[i+1:], true
		}
	}
	return p, nil, false
}

func equalFold(p []byte, lower string) bool {
	if len(p) != len(lower) {
		return false
	}
	for i, c := range p {
		if 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		if c != lower[i] {
			return false
		}
	}
	return true
}
