package filter_test

import (
	"math"
	"sync"
	"testing"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/filter"
	. "github.com/fusebox-operator/fusebox/proxy/internal/sidecartest"
)

func TestARoundSumsItsSamplesAndTheNextStartsEmpty(t *testing.T) {
	var sampler filter.Sampler
	sampler.Restart(time.Minute)
	sampler.Add(filter.Sample{Latency: time.Millisecond, Waiting: 3})
	sampler.Add(filter.Sample{Latency: 8 * time.Millisecond, Waiting: 7})
	sampler.Add(filter.Sample{Latency: 21 * time.Millisecond, Waiting: 5, Dropped: true})

	round := sampler.Round(time.Minute + time.Second)
	Equal(t, round.Length, time.Second)
	Equal(t, round.Served, 2)
	Equal(t, round.Dropped, 1)
	Equal(t, round.Peak, 7)
	Equal(t, round.Mean(), 10*time.Millisecond)
	// The quick call counts as MinLatency and the dropped one not at all, which leaves 2 ms and 8 ms.
	mean, margin := round.LogMean()
	Equal(t, time.Duration(math.Exp(mean)).Round(time.Microsecond), 4*time.Millisecond)
	within(t, "the margin", margin/(math.Sqrt2*math.Ln2), 0.999, 1.001)

	sampler.End(round)
	Equal(t, sampler.Round(time.Minute+time.Second), filter.Round{})
}

func TestNoSampleIsLostBetweenRounds(t *testing.T) {
	const callers, callsEach = 4, 5000
	var sampler filter.Sampler
	var running sync.WaitGroup
	for range callers {
		running.Go(func() {
			for range callsEach {
				sampler.Add(filter.Sample{Latency: time.Second})
			}
		})
	}
	var counted int64
	endRound := func() {
		round := sampler.Round(0)
		sampler.End(round)
		counted += round.Calls()
	}
	for range callsEach {
		endRound()
	}
	running.Wait()
	endRound()
	Equal(t, counted, callers*callsEach)
}

func TestSamplingAllocatesNothing(t *testing.T) {
	var sampler filter.Sampler
	Equal(t, testing.AllocsPerRun(100, func() {
		sampler.Add(filter.Sample{Latency: time.Second, Waiting: 1})
		sampler.Restart(0)
	}), 0)
}
