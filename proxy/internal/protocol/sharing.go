package protocol

import "sync/atomic"

// MaxSharedInFlight bounds the bytes of shared responses that are waiting for slow callers to read them. The cache may
// have evicted those, so its own bound does not cover them. At this bound, responses are neither cached nor shared.
const MaxSharedInFlight = 16 << 20

var sharedInFlight atomic.Int64

// TrackSharedBytes counts the bytes of a Response that a relay begins to write, and with a negative n those that it has written.
func TrackSharedBytes(n int) { sharedInFlight.Add(int64(n)) }

// CanShare reports whether there is room to share another response.
func CanShare() bool { return sharedInFlight.Load() < MaxSharedInFlight }
