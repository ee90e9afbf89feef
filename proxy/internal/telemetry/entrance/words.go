package entrance

import "bytes"

// What a name can have. A word ends at a dot, a dash or an underscore, and a hump of camel case at the next capital.
const (
	maxDigits     = 2
	maxHump       = 19
	maxConsonants = 5
	// maxHex is for a word that could be a hexadecimal number: "facade" is no ID.
	maxHex = 7
	// maxAcronym is for a segment that is all capitals.
	maxAcronym = 4
	// A word has at least this many characters for each capital after its first.
	perCapital = 3

	digits   = "0123456789"
	capitals = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	vowels   = "aeiouyAEIOUY"
)

// readsAsWords reports whether a segment looks like something that a programmer named, and not like an ID or a token.
// A wrong no costs only detail, so the rules lean that way.
func readsAsWords(segment []byte) bool {
	if only(segment, capitals) {
		return len(segment) > 0 && len(segment) <= maxAcronym
	}
	words := 0
	for word := range bytes.FieldsFuncSeq(segment, func(c rune) bool { return c == '.' || c == '-' || c == '_' }) {
		if words++; !isWord(word) {
			return false
		}
	}
	return words > 0
}

func isWord(word []byte) bool {
	if only(word[:1], digits) || len(word) > maxHex && only(word, digits+"abcdefABCDEF") {
		return false
	}
	if !bytes.ContainsAny(word, capitals) {
		return isHump(word)
	}
	humps := 0
	for rest := word; len(rest) > 0; humps++ {
		end := 1 + bytes.IndexAny(rest[1:], capitals)
		if end == 0 {
			end = len(rest)
		}
		if hump := rest[:end]; len(hump) < 2 || !bytes.ContainsAny(hump, vowels) || bytes.ContainsAny(hump, digits) || !isHump(hump) {
			return false
		}
		rest = rest[end:]
	}
	return (humps-1)*perCapital <= len(word)
}

func isHump(hump []byte) bool {
	var numerals, consonants int
	for i, c := range hump {
		switch lower := c | 0x20; {
		case '0' <= c && c <= '9':
			numerals, consonants = numerals+1, 0
		case lower < 'a' || lower > 'z':
			return false
		case only(hump[i:i+1], vowels):
			consonants = 0
		default:
			if consonants++; consonants > maxConsonants {
				return false
			}
		}
	}
	return numerals <= maxDigits && len(hump) <= maxHump
}

func only(text []byte, of string) bool { return len(bytes.TrimLeft(text, of)) == 0 }
