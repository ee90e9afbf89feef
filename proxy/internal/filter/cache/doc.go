// Package cache gives one caller's response to others who make the same request: later (the cache), when the target is
// failing (the stale fallback), or while the call is in flight (coalesce, which is a singleflight).
//
// Two requests are the same if their keys are, and a key covers every header but tracing and ignored ones, so users are
// never mixed. All three rules work on one Store. It is sharded by path, so that the evictor can invalidate, under one lock,
// every response, cache fill and shared call that a write makes out of date.
package cache
