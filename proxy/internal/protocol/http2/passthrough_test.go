package http2

import (
	"slices"
	"testing"

	h2 "golang.org/x/net/http2"
)

func frame(kind h2.FrameType, flags h2.Flags, length int) []byte {
	return append([]byte{0, byte(length >> 8), byte(length), byte(kind), byte(flags), 0, 0, 0, 1}, make([]byte, length)...)
}

// boundariesIn returns the offsets in stream, fed a byte at a time, at which a GOAWAY could be put.
func boundariesIn(stream []byte) (boundaries []int) {
	var f frameScanner
	for passed, have := 0, 0; have <= len(stream); have++ {
		passed += f.scan(stream[passed:have], false)
		if f.atBoundary() && !slices.Contains(boundaries, passed) {
			boundaries = append(boundaries, passed)
		}
	}
	return boundaries
}

func TestAGoAwayFitsOnlyBetweenFramesAndOutsideHeaderBlocks(t *testing.T) {
	stream := slices.Concat(
		frame(h2.FrameSettings, 0, 6),
		frame(h2.FrameHeaders, 0, 1), frame(h2.FrameContinuation, 0, 1),
		frame(h2.FrameContinuation, h2.FlagContinuationEndHeaders, 1),
		frame(h2.FrameData, 0, 300),
		frame(h2.FrameGoAway, 0, 8), frame(h2.FrameData, 0, 1),
	)
	if got, want := boundariesIn(stream), []int{15, 45, 354}; !slices.Equal(got, want) {
		t.Errorf("boundaries at %v, want %v", got, want)
	}
	if n := new(frameScanner).scan(stream, true); n != 15 {
		t.Errorf("asked to stop, it passed %d bytes, want 15", n)
	}
	if got := boundariesIn([]byte("HTTP/1.1 400 Bad Request\r\n\r\n")); got != nil {
		t.Errorf("boundaries at %v in what is not HTTP/2", got)
	}
}
