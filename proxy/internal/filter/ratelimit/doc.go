// Package ratelimit is the filter that enforces rateLimits, with the algorithms of package limit.
//
// A Set holds a policy's limiters. A limiter's state is in shards, each with a lock: one shard, or
// several that divide its keys. A call's ticket has a claim on one shard of each limiter that applies.
// It locks them all, in the one order that every call uses, and debits all or none.
package ratelimit
