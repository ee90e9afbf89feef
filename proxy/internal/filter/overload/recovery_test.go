package overload

import (
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

func TestARuleAppliedInTheMiddleOfACollapseEndsIt(t *testing.T) {
	for _, rules := range []spec.Overload{byLatency, byCPU} {
		synctest.Test(t, func(t *testing.T) {
			s := simulate(t, usualServer(), spec.Overload{})
			s.push(3*capacity, 3)
			s.shedder.SetRules(rules)
			s.push(3*capacity, 20)
			got := s.push(3*capacity, 10)
			within(t, "goodput", got.goodput()/capacity, 0.9, 1.05)
			within(t, "mean latency", got.mean(), 0, 100*ms)
		})
	}
}

func TestALatencyThatNoCallMeetsStillLearnsOfRecovery(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := simulate(t, newServer(100, about(500*ms), 10*time.Second), byLatency)
		s.push(capacity/2, 10)
		within(t, "goodput at the floor", s.push(capacity/2, 10).goodput(), 3, 5)
		equal(t, s.shedder.Stats().Ceiling, minCeiling)
		s.change(func() { s.work = about(20 * ms) })
		s.push(capacity/2, 3)
		equal(t, s.push(capacity/2, 10).shed, 0)
	})
}

func TestCallsThatHangForEverAreShedAndThenForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, hang := simulate(t, usualServer(), byLatency), make(chan struct{})
		defer close(hang)
		s.push(capacity/2, 5)
		s.change(func() { s.hang = hang })
		s.push(capacity/2, 3)
		hung := s.shedder.Stats().InFlight
		s.push(capacity/2, 30)
		within(t, "calls let in to hang", s.shedder.Stats().InFlight-hung, 1, 30)
		s.change(func() { s.hang = nil })
		s.push(capacity/2, 7)
		equal(t, s.push(capacity/2, 10).shed, 0)
	})
}

func TestAFewSlowCallsToAnIdleServerLowerNoCeiling(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := simulate(t, newServer(8, about(time.Second), time.Minute), byLatency)
		equal(t, s.push(1, 60).shed, 0)
		equal(t, s.shedder.Stats().Ceiling, 0)
	})
}

func TestANeighbourThatFillsTheNodeCostsAServerWithRoomLittle(t *testing.T) {
	for name, c := range map[string]struct {
		work     func(*rand.Rand) time.Duration
		mostShed int
	}{"even": {about(20 * ms), 0}, "mixed": {mixed, 60 * capacity / 2 / 100}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				server := newServer(8, c.work, time.Second)
				server.neighbour = true
				within(t, "shed", simulate(t, server, byCPU).push(capacity/2, 60).shed, 0, c.mostShed)
			})
		})
	}
}

func TestAServerThatHasBecomeSlowerOnABusyNodeIsLearntAgain(t *testing.T) {
	for _, slower := range []time.Duration{45 * ms, 100 * ms, 500 * ms} {
		synctest.Test(t, func(t *testing.T) {
			server := newServer(500, about(20*ms), 10*time.Second)
			server.neighbour = true
			s := simulate(t, server, byCPU)
			s.push(capacity/2, 10)
			s.change(func() { s.work = about(slower) })
			s.push(capacity/2, 20)
			equal(t, s.push(capacity/2, 10).shed, 0)
		})
	}
}

func TestQueueingOnANodeWithRoomIsNotShedByItsThresholds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := simulate(t, usualServer(), spec.Overload{MaxNodeLoad: 100_000})
		s.push(capacity/2, 5)
		equal(t, s.push(3*capacity, 5).shed, 0)
	})
}

func TestBurstsThatTheServerAnswersInTimeAreNotShed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := simulate(t, newServer(200, about(20*ms), time.Second), byLatency)
		for range 100 {
			for range 100 {
				s.calls.Go(func() { passing(s.filter, 1) })
			}
			s.push(20, 1)
		}
		equal(t, s.shedder.Stats().Shed, [numThresholds]uint64{})
	})
}
