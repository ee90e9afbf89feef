// Package overload sheds the inbound calls that a server has no capacity for. A Shedder holds one pod's counts and
// outlives policy edits. Each route's filter asks it about each call.
//
// maxConcurrent and maxPerSecond are plain limits. Latency, and the node's CPU and load, are not on/off switches, which
// would swing between refusing everything and nothing. Each moves a ceiling instead: an adaptive limit on the calls that
// may wait on the server. The controller adjusts the ceilings after each round of a filter.Sampler.
package overload
