package admin

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// The operator is told of the pools that the admin port shows.
func TestStatsCarryBulkheadsAndLimitsOnlyWhileTheyAreUsed(t *testing.T) {
	limited := func(p *spec.Policy) {
		pooled(p)
		p.RateLimits = []spec.RateLimit{{Name: "all", Count: 3, Burst: 3, Per: spec.Duration(time.Hour)}}
	}
	withRig(t, limited, func(r *rig) {
		// told returns what the next report says of the policy's own pools.
		told := func() string {
			time.Sleep(spec.StatsInterval)
			for _, stats := range r.config.Table.Stats() {
				if stats.Route == spec.DefaultRoute {
					stats.StatsID = spec.StatsID{}
					text, _ := json.Marshal(stats)
					return string(text[len(`{"policy":"","target":"","route":""`):])
				}
			}
			return "nothing"
		}
		equal(r, "idle", told(), "nothing")
		for range 5 {
			go r.calls(1, service, testCall{status: 200, path: "charge", takes: 1200 * time.Millisecond})
		}
		equal(r, "full", told(), `,"bulkhead":{"running":2,"queued":1,"limit":2},"limits":[{"name":"all","passed":3,"refused":2}]}`)
		equal(r, "emptying", told(), `,"bulkhead":{"running":1,"limit":2}}`)
		equal(r, "empty", told(), `,"bulkhead":{"limit":2}}`)
		var later []string
		for range 30 {
			if report := told(); report != "nothing" {
				later = append(later, report)
			}
		}
		equal(r, "one refresh, and then zero", strings.Join(later, " then "), `,"bulkhead":{"limit":2}} then }`)

		r.calls(4, service, testCall{path: "charge"})
		time.Sleep(time.Minute)
		equal(r, "what piled up with no feed", told(), `,"bulkhead":{"limit":2}}`)
	})
}
