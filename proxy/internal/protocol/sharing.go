package protocol

import (
	"sync/atomic"

	"github.com/fusebox-operator/fusebox/proxy/internal/memory"
)

// MaxSharedInFlight is the memory budget's share for shared responses that are waiting for slow callers to read them.
// The cache may have evicted those, so its own share does not cover them. Past it, responses are neither cached nor shared.
func MaxSharedInFlight() int { return int(memory.Budget() / 8) }

var sharedInFlight atomic.Int64

// TrackSharedBytes counts the bytes of a Response that a relay begins to write, and with a negative n those that it has written.
func TrackSharedBytes(n int) {
	// One body is counted for each of its callers, so a count past the share stands for no more memory.
	after, share := int(sharedInFlight.Add(int64(n))), MaxSharedInFlight()
	memory.Add(memory.Shared, min(after, share)-min(after-n, share))
}

// CanShare reports whether there is room to share another response.
func CanShare() bool {
	return int(sharedInFlight.Load()) < MaxSharedInFlight() && !memory.Hold.Reached()
}
