package bulkhead

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/filter"
)

const ms = time.Millisecond

// simulation is calls arriving at random, through a limiter, at a backend whose workers take them in turn.
type simulation struct {
	limiter *limiter
	random  *rand.Rand
	now     time.Duration
	// free is when each worker has finished all that it was given.
	free     []time.Duration
	inFlight []simulated
}

type simulated struct {
	ends time.Duration
	filter.Sample
}

// load is the conditions of one phase. A call's work is log-normal about work.
type load struct {
	perSecond, spread float64
	workers           int
	work              time.Duration
	// sheds makes the backend refuse at once what it cannot start.
	sheds bool
}

type stats struct {
	shed, dropped, servedPerSecond float64
	median, p99                    time.Duration
	limit                          int
}

func (s *simulation) run(l load, length time.Duration) stats {
	s.free = append(s.free, make([]time.Duration, l.workers)...)[:l.workers]
	var latencies []time.Duration
	var calls, shed, drops float64
	for end := s.now + length; s.now < end; calls++ {
		s.now += time.Duration(s.random.ExpFloat64() / l.perSecond * float64(time.Second))
		for len(s.inFlight) > 0 && s.inFlight[0].ends <= s.now {
			c := s.inFlight[0]
			c.Waiting = len(s.inFlight)
			s.limiter.observe(c.ends, c.Sample)
			s.inFlight = s.inFlight[1:]
		}
		if len(s.inFlight) >= s.limiter.limit {
			shed++
			continue
		}
		c := s.admit(l)
		if c.Dropped {
			drops++
		} else {
			latencies = append(latencies, c.Latency)
		}
		at, _ := slices.BinarySearchFunc(s.inFlight, c, func(a, b simulated) int { return cmp.Compare(a.ends, b.ends) })
		s.inFlight = slices.Insert(s.inFlight, at, c)
	}
	slices.Sort(latencies)
	n := len(latencies)
	return stats{shed / calls, drops / calls, float64(n) / length.Seconds(), latencies[n/2], latencies[n*99/100], s.limiter.limit}
}

func (s *simulation) admit(l load) simulated {
	worker := slices.Index(s.free, slices.Min(s.free))
	if l.sheds && s.free[worker] > s.now {
		return simulated{s.now + ms, filter.Sample{Dropped: true}}
	}
	s.free[worker] = max(s.free[worker], s.now) + time.Duration(float64(l.work)*math.Exp(l.spread*s.random.NormFloat64()))
	return simulated{s.free[worker], filter.Sample{Latency: s.free[worker] - s.now}}
}

func simulate(t *testing.T, test func(t *testing.T, s *simulation)) {
	for seed := range uint64(5) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			test(t, &simulation{limiter: newLimiter(4, 200), random: rand.New(rand.NewPCG(seed, 1))})
		})
	}
}

func expect(t *testing.T, phase string, f stats, holds bool) {
	t.Helper()
	if t.Logf("%s: %+v", phase, f); !holds {
		t.Fail()
	}
}

// The backend can take about 1,950 calls a second, and with half of its workers about 980.
var (
	healthy = load{perSecond: 1500, workers: 40, work: 20 * ms, spread: 0.2}
	halved  = load{perSecond: 1500, workers: 20, work: 20 * ms, spread: 0.2}
)

func TestTheLimitFollowsCapacityDownAndUp(t *testing.T) {
	simulate(t, func(t *testing.T, s *simulation) {
		f := s.run(healthy, 20*time.Second)
		expect(t, "healthy", f, f.shed == 0 && f.limit == 200)
		s.run(halved, 2*time.Second)
		f = s.run(halved, 20*time.Second)
		expect(t, "halved", f, f.shed > 0.3 && f.servedPerSecond > 930 && f.median < 32*ms && f.p99 < 55*ms)
		s.run(healthy, 2*time.Second)
		f = s.run(healthy, 20*time.Second)
		expect(t, "restored", f, f.shed < 0.005 && f.limit > 60)
	})
}

func TestAFixedLimitLetsTheSameOverloadQueue(t *testing.T) {
	simulate(t, func(t *testing.T, s *simulation) {
		s.limiter = newLimiter(200, 200)
		s.run(halved, 2*time.Second)
		f := s.run(halved, 20*time.Second)
		expect(t, "halved", f, f.median > 180*ms)
	})
}

func TestSustainedOverloadNeverBecomesTheBaseline(t *testing.T) {
	simulate(t, func(t *testing.T, s *simulation) {
		s.run(healthy, 5*time.Second)
		s.run(halved, 10*time.Minute)
		f := s.run(halved, 20*time.Second)
		expect(t, "after ten minutes", f, f.median < 32*ms && f.servedPerSecond > 930)
	})
}

func TestABaselineLearntUnderOverloadIsCorrected(t *testing.T) {
	simulate(t, func(t *testing.T, s *simulation) {
		s.limiter = newLimiter(200, 200)
		s.run(halved, 2*time.Second)
		s.limiter = newLimiter(4, 200)
		s.run(halved, 5*time.Second)
		f := s.run(halved, 20*time.Second)
		expect(t, "overloaded from the start", f, f.median < 35*ms && f.servedPerSecond > 930)
	})
}

func TestABackendThatIsSimplySlowerIsNotThrottledForEver(t *testing.T) {
	for _, work := range []time.Duration{28 * ms, 40 * ms, 100 * ms} {
		simulate(t, func(t *testing.T, s *simulation) {
			s.run(load{perSecond: 500, workers: 200, work: 20 * ms, spread: 0.2}, 5*time.Second)
			slower := load{perSecond: 500, workers: 200, work: work, spread: 0.2}
			s.run(slower, 15*time.Second)
			f := s.run(slower, 20*time.Second)
			expect(t, work.String(), f, f.shed < 0.005)
		})
	}
}

func TestDropsLowerTheLimitThoughLatencyIsGood(t *testing.T) {
	simulate(t, func(t *testing.T, s *simulation) {
		shedding := halved
		shedding.sheds = true
		s.run(shedding, 2*time.Second)
		f := s.run(shedding, 20*time.Second)
		expect(t, "shedding", f, f.dropped < 0.15 && f.shed > 0.25 && f.servedPerSecond > 750)
	})
}

func TestNoiseIsNotOverload(t *testing.T) {
	simulate(t, func(t *testing.T, s *simulation) {
		for _, work := range []time.Duration{ms / 10, ms, ms / 20, ms / 2} {
			f := s.run(load{perSecond: 20000, workers: 60, work: work, spread: 0.3}, time.Second)
			expect(t, work.String(), f, f.shed == 0 && f.limit == 200)
		}
		s.limiter = newLimiter(4, 200)
		f := s.run(load{perSecond: 300, workers: 200, work: 30 * ms, spread: 1.5}, 5*time.Minute)
		expect(t, "widely spread", f, f.shed < 0.001)
	})
}

func TestAnUnusedLimitDoesNotCreep(t *testing.T) {
	simulate(t, func(t *testing.T, s *simulation) {
		s.run(healthy, 5*time.Second)
		s.run(halved, 5*time.Second)
		quiet := load{perSecond: 20, workers: 20, work: 20 * ms, spread: 0.2}
		before := s.run(quiet, 10*time.Second).limit
		f := s.run(quiet, time.Hour)
		expect(t, "quiet", f, f.limit == before && before < 50)
	})
}
