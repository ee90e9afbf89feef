package admin

import (
	"encoding/json"
	"reflect"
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
		// reported returns what the next reports say of the default route. Those that say nothing of it are left out.
		reported := func(reports int) (all []spec.Stats) {
			for range reports {
				time.Sleep(spec.StatsInterval)
				for _, stats := range r.config.Table.Stats() {
					if stats.Route == spec.DefaultRoute {
						stats.StatsID = spec.StatsID{}
						all = append(all, stats)
					}
				}
			}
			return all
		}
		expect := func(what string, got []spec.Stats, want ...spec.Stats) {
			r.Helper()
			if !reflect.DeepEqual(got, want) {
				r.Fatalf("%s: got %+v, want %+v", what, got, want)
			}
		}
		empty := spec.Stats{Bulkhead: spec.BulkheadUse{Limit: 2}}

		expect("idle", reported(1))
		for range 5 {
			go r.calls(1, service, testCall{status: 200, path: "charge", takes: 1200 * time.Millisecond})
		}
		full := reported(1)
		expect("full", full, spec.Stats{
			Bulkhead: spec.BulkheadUse{Running: 2, Queued: 1, Limit: 2},
			Limits:   []spec.LimitUse{{Name: "all", Passed: 3, Refused: 2}},
		})
		encoded, _ := json.Marshal(full[0])
		equal(r, "on the wire", string(encoded), `{"policy":"","target":"","route":"",`+
			`"bulkhead":{"running":2,"queued":1,"limit":2},"limits":[{"name":"all","passed":3,"refused":2}]}`)
		expect("emptying", reported(1), spec.Stats{Bulkhead: spec.BulkheadUse{Running: 1, Limit: 2}})
		expect("empty", reported(1), empty)
		expect("one refresh, and then zero", reported(30), empty, spec.Stats{})

		r.calls(4, service, testCall{path: "charge"})
		time.Sleep(time.Minute)
		expect("what piled up with no feed", reported(1), empty)
	})
}
