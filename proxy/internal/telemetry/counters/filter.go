// Package counters counts a route's calls, apart for each caller or entrance, for the metrics and for the operator.
//
// A call finds its cell through an atomic pointer and makes four atomic additions. It reads no clock.
// Counts only grow, so any number of readers can share them. A Report takes what is new since the last.
package counters

import (
	"github.com/fusebox-operator/fusebox/proxy/internal/filter"
	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// Filter counts what the filters after it make of each call.
type Filter struct {
	Counters *Counters
	Next     filter.Filter
}

// Serve implements filter.Filter.
func (s *Filter) Serve(x protocol.Exchange, rc filter.Context) (result filter.Result) {
	c := s.Counters.begin(&rc)
	// Deferred, so that a panic further on is an ignored call, and not one in flight for ever.
	defer c.end(&result)
	result = s.Next.Serve(x, rc)
	if x.Info().Kind == protocol.Connection && result.Reached() {
		c.connections.Add(1)
		x.Hold(c.disconnect)
	}
	return result
}

// ending agrees with the breaker: an answer of the sidecar's own is a failure only if it was judged to be the target's fault.
func ending(result *filter.Result) spec.Outcome {
	refusal := result.Refusal.Message
	if refusal != nil {
		switch refusal.Reason.Name {
		case protocol.CircuitOpen.Name:
			return spec.OutcomeCircuitOpen
		case protocol.BulkheadFull.Name:
			return spec.OutcomeBulkheadFull
		case protocol.RateLimited.Name:
			return spec.OutcomeRateLimited
		case protocol.Overloaded.Name:
			return spec.OutcomeOverloaded
		case protocol.Denied.Name:
			return spec.OutcomeDenied
		}
	}
	switch {
	case result.Verdict == filter.Failure && refusal != nil && refusal.Reason.Name == protocol.Timeout.Name:
		return spec.OutcomeTimeout
	case result.Verdict == filter.Failure:
		return spec.OutcomeFailure
	case result.Response != nil && !result.Committed && !result.FellBack:
		return spec.OutcomeShared
	case result.Verdict == filter.Success:
		return spec.OutcomeSuccess
	}
	return spec.OutcomeIgnored
}
