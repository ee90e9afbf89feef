// Package breaker is the circuit breaker: its state machine, the circuits that run it, and its filters.
//
// Breaker, in machine*.go, is the state machine, which package ejection uses too. It does no I/O, takes no lock and reads
// no clock: each method is told the time, as a duration since any fixed moment, and time must not go backwards.
//
// A circuit puts one Breaker behind a lock and a timer. RouteBreakers holds the circuits of one route, and PolicyBreakers
// reports on those of one policy. These outlive policy edits. Filter and Precheck, which hold the rules, do not.
package breaker
