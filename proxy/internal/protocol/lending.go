package protocol

import "sync/atomic"

// MaxLent bounds the shared bodies that are waiting for slow callers to read them. The store may have
// evicted those, so its own bound does not cover them. At this one, responses are neither kept nor shared.
const MaxLent = 16 << 20

var lent atomic.Int64

// Lend counts the bytes of a Response that a relay begins to write, and with a negative n those that it has finished.
func Lend(n int) { lent.Add(int64(n)) }

// MayLend reports whether there is room to share another response.
func MayLend() bool { return lent.Load() < MaxLent }
