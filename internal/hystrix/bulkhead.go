package hystrix

import (
	"cmp"
	"encoding/json"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// Bulkhead is what Hystrix calls a thread pool. Its counts are plain sums over its hosts.
type Bulkhead struct {
	Policy *spec.Policy
	// Route is the one that BulkheadOwner returns.
	Target, Route string
	Hosts         int
	spec.BulkheadUse
	// MaxRunning is the highest Running that was seen in the window. It may be left out.
	MaxRunning uint64
	// Outcomes covers spec.StatsWindow, and all the routes that draw on the bulkhead. Ever is the same from the start, and may be left out.
	Outcomes, Ever spec.ByOutcome
}

func (b Bulkhead) encode(to *json.Encoder, now time.Time) error {
	hosts := max(1, b.Hosts)
	rules := cmp.Or(written(b.Policy, b.Route).Bulkhead, b.Policy.Bulkhead, new(spec.Bulkhead))
	most := uint64(rules.MaxConcurrent * hosts)
	completed := max(executed(&b.Ever), executed(&b.Outcomes))
	return to.Encode(&threadPool{
		header: newHeader("HystrixThreadPool", name(b.Policy.Name, b.Target, b.Route), hosts, now),
		Active: b.Running, MaxActive: max(b.Running, b.MaxRunning), Queued: b.Queued,
		Size: cmp.Or(b.Limit, most), CoreSize: most, LargestSize: most, MaximumSize: most,
		Completed: completed, Tasks: completed + b.Running + b.Queued,
		Executed: executed(&b.Outcomes), Rejections: b.Outcomes[spec.OutcomeBulkheadFull],
		// The dashboard divides these two by the hosts.
		QueueThreshold: rules.MaxQueued * hosts, Window: milliseconds(spec.StatsWindow) * int64(hosts),
	})
}

// executed counts the calls that were sent.
func executed(outcomes *spec.ByOutcome) uint64 {
	return outcomes[spec.OutcomeSuccess] + outcomes[spec.OutcomeIgnored] + outcomes[spec.OutcomeFailure] + outcomes[spec.OutcomeTimeout]
}
