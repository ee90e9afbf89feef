// These simulations would take minutes under the race detector, and the shorter ones run the same code.
//go:build !race

package overload

import (
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// docs/internals/benchmarks.md quotes what this prints.
func TestGoodputAtThreeTimesCapacity(t *testing.T) {
	for _, c := range []struct {
		name        string
		rules       spec.Overload
		least, most float64
	}{
		{"no rule", spec.Overload{}, 0, 0.05},
		{"maxConcurrent", spec.Overload{MaxConcurrent: 32}, 0.95, 1.02},
		{"maxPerSecond", spec.Overload{MaxPerSecond: 380}, 0.9, 1},
		{"maxMeanLatency", byLatency, 0.95, 1.02},
		{"maxNodeCPUPercent", byCPU, 0.85, 1.02},
		{"maxNodeLoad", spec.Overload{MaxNodeLoad: 12}, 0.8, 1.02},
		{
			"all five", spec.Overload{
				MaxConcurrent: 32, MaxPerSecond: 380, MaxMeanLatency: byLatency.MaxMeanLatency, MaxNodeCPUPercent: 90, MaxNodeLoad: 12,
			}, 0.9, 1,
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := simulate(t, usualServer(), c.rules)
				equal(t, s.push(capacity/2, 5).shed, 0)
				got := s.push(3*capacity, 60)
				worst := float64(slices.Min(got.served[10:])) / capacity
				t.Logf("goodput %.0f%%, worst second after the tenth %.0f%%, mean latency %v", 100*got.goodput()/capacity, 100*worst,
					got.mean().Round(ms))
				within(t, "goodput", got.goodput()/capacity, c.least, c.most)
				if c.least == 0 {
					return
				}
				within(t, "the worst second", worst, 0.8, 1.02)
				s.push(capacity/2, 5)
				equal(t, s.push(capacity/2, 5).shed, 0)
				equal(t, s.shedder.Stats().Ceiling, 0)
			})
		})
	}
}

func TestServersOfEveryShapeKeepTheirGoodput(t *testing.T) {
	for _, c := range []struct {
		name    string
		workers int
		work    func(*rand.Rand) time.Duration
		mean    time.Duration
		seconds int
	}{
		{"one worker", 1, about(50 * ms), 50 * ms, 30},
		{"quick", 1, about(ms), ms, 8},
		{"slow", 20, about(2 * time.Second), 2 * time.Second, 300},
		{"wide", 100, about(200 * ms), 200 * ms, 15},
		{"mixed", 4, mixed, 10900 * time.Microsecond, 20},
	} {
		limit, best := 10*c.mean, float64(c.workers)/c.mean.Seconds()
		for name, rules := range map[string]spec.Overload{"latency": {MaxMeanLatency: spec.Duration(limit)}, "CPU": byCPU} {
			for start, calm := range map[string]int{"from calm": c.seconds / 2, "from the start": 0} {
				t.Run(c.name+" by "+name+" "+start, func(t *testing.T) {
					synctest.Test(t, func(t *testing.T) {
						s := simulate(t, newServer(c.workers, c.work, max(time.Second, 3*limit)), rules)
						s.push(best/2, calm)
						s.push(3*best, c.seconds)
						got := s.push(3*best, c.seconds)
						t.Logf("goodput %.0f%%, mean latency %v", 100*got.goodput()/best, got.mean().Round(ms))
						within(t, "goodput", got.goodput()/best, 0.8, 1.1)
						within(t, "mean latency", got.mean(), 0, limit*12/10)
					})
				})
			}
		}
	}
}
