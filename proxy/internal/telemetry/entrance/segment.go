package entrance

import "bytes"

// Bounds on what looks like a name. A word ends at a dot, a dash or an underscore, and a part of a camel-case word at the next capital.
const (
	maxDigits     = 2
	maxWordPart   = 19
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

// looksLikeName reports whether a segment looks like something that a programmer named, and not like an ID or a token.
// Wrongly rejecting one costs only detail, so the rules lean that way.
func looksLikeName(segment []byte) bool {
	if consistsOf(segment, capitals) {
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
	if consistsOf(word[:1], digits) || len(word) > maxHex && consistsOf(word, digits+"abcdefABCDEF") {
		return false
	}
	if !bytes.ContainsAny(word, capitals) {
		return isWordPart(word)
	}
	parts := 0
	for rest := word; len(rest) > 0; parts++ {
		end := 1 + bytes.IndexAny(rest[1:], capitals)
		if end == 0 {
			end = len(rest)
		}
		part := rest[:end]
		pronounceable := len(part) >= 2 && bytes.ContainsAny(part, vowels) && !bytes.ContainsAny(part, digits)
		if !pronounceable || !isWordPart(part) {
			return false
		}
		rest = rest[end:]
	}
	return (parts-1)*perCapital <= len(word)
}

func isWordPart(part []byte) bool {
	var numerals, consonants int
	for i, c := range part {
		switch lower := c | 0x20; {
		case '0' <= c && c <= '9':
			numerals, consonants = numerals+1, 0
		case lower < 'a' || lower > 'z':
			return false
		case consistsOf(part[i:i+1], vowels):
			consonants = 0
		default:
			if consonants++; consonants > maxConsonants {
				return false
			}
		}
	}
	return numerals <= maxDigits && len(part) <= maxWordPart
}

func consistsOf(text []byte, of string) bool { return len(bytes.TrimLeft(text, of)) == 0 }
