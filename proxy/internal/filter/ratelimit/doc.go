// Package ratelimit enforces rateLimits: token buckets, which may warm up or have a queue, and concurrency limits.
//
// The algorithms are in gate*.go and window.go. They do no I/O, take no lock and are told the time. A gate is one
// limit's state for one key, and params are the limit's numbers.
//
// A Set holds a policy's limiters, and outlives edits. A limiter's gates are in shards, each with a lock: one shard, or several
// that divide its keys. A call's admission has a reservation on one shard of each limiter that applies. It locks them all,
// in the one order that every call uses, and takes from all or from none.
//
// For a limit with scope: Namespace, demand.go measures what this pod wants, and global.go applies the share that it is leased.
package ratelimit
