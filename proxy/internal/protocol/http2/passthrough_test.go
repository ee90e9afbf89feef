package http2

import (
	"slices"
	"testing"
)

func frame(kind, flags byte, length int) []byte {
	return append([]byte{0, byte(length >> 8), byte(length), kind, flags, 0, 0, 0, 1}, make([]byte, length)...)
}

// restsIn returns the offsets in stream, fed a byte at a time, at which a GOAWAY could be put.
func restsIn(stream []byte) (rests []int) {
	var f frames
	for passed, have := 0, 0; have <= len(stream); have++ {
		passed += f.scan(stream[passed:have], false)
		if f.atRest() && !slices.Contains(rests, passed) {
			rests = append(rests, passed)
		}
	}
	return rests
}

func TestAGoAwayFitsOnlyBetweenFramesAndOutsideHeaderBlocks(t *testing.T) {
	const typeData = 0
	stream := slices.Concat(
		frame(typeSettings, 0, 6),
		frame(typeHeaders, 0, 1), frame(typeContinuation, 0, 1), frame(typeContinuation, flagEndHeaders, 1),
		frame(typeData, 0, 300),
		frame(typeGoAway, 0, 8), frame(typeData, 0, 1),
	)
	if got, want := restsIn(stream), []int{15, 45, 354}; !slices.Equal(got, want) {
		t.Errorf("rests at %v, want %v", got, want)
	}
	if n := new(frames).scan(stream, true); n != 15 {
		t.Errorf("asked to stop, it passed %d bytes, want 15", n)
	}
	if got := restsIn([]byte("HTTP/1.1 400 Bad Request\r\n\r\n")); got != nil {
		t.Errorf("rests at %v in what is not HTTP/2", got)
	}
}
