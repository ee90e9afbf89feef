// Package counters counts a route's calls, separately for each caller or entrance, for the metrics and for the operator.
//
// A call finds its series through an atomic pointer and makes four atomic additions. It reads no clock.
// Counts only grow, so any number of readers can share them. A Report takes what is new since the last.
package counters
