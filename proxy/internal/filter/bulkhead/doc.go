// Package bulkhead bounds the calls in flight to a target, so that one slow dependency cannot take all of a caller's workers.
//
// A Pool holds the permits and their queue, and outlives policy edits. A Filter takes a permit for each call.
// An adaptive pool also has a limiter, which moves the limit by the latency that a filter.Sampler measures.
package bulkhead
