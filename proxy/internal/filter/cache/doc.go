// Package cache gives one caller's response to others who ask the same: later (Cache), when the target
// is in trouble (Stale), or while the call is under way (Coalesce).
//
// Two requests are the same if their keys are, and a key covers every header, so users are never mixed.
// All three rules work on one Store, which is sharded by path so that a write (Evictor) finds, under one
// lock, every response, fill and shared call that it makes out of date.
package cache
