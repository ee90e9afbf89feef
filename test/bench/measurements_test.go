//go:build linux

package main

import (
	"math"
	"testing"
	"time"
)

func TestPercentileIsTheNearestRank(t *testing.T) {
	for _, c := range []struct{ samples, percent, want int }{
		{1, 50, 1}, {1, 99, 1}, {2, 50, 1}, {3, 50, 2}, {10, 99, 10}, {100, 50, 50}, {100, 99, 99}, {101, 99, 100}, {10_000, 99, 9900},
	} {
		var sorted []time.Duration
		for i := range c.samples {
			sorted = append(sorted, time.Duration(i+1))
		}
		if got := percentile(sorted, c.percent); got != time.Duration(c.want) {
			t.Errorf("p%d of 1..%d = %d, want %d", c.percent, c.samples, got, c.want)
		}
	}
}

func TestLatenciesAreSortedAndInMicroseconds(t *testing.T) {
	got := latencyMeasurements([]time.Duration{time.Millisecond, 500, 1500})
	if got[p50] != 1.5 || got[p99] != 1000 {
		t.Errorf("p50 = %v and p99 = %v, want 1.5 and 1000", got[p50], got[p99])
	}
}

func TestMedian(t *testing.T) {
	for _, c := range []struct {
		samples []float64
		want    float64
	}{
		{[]float64{7}, 7}, {[]float64{900, 1, 2}, 2}, {[]float64{4, 1, 900, 2}, 3}, {[]float64{-3, -1}, -2},
	} {
		r := results{}
		for _, sample := range c.samples {
			r.add(get64, fusebox, measurements{cpuPerCall: sample})
		}
		if got := r.median(get64, fusebox, cpuPerCall); got != c.want {
			t.Errorf("the median of %v = %v, want %v", c.samples, got, c.want)
		}
		if got := r.median(get64, nginx, cpuPerCall); !math.IsNaN(got) {
			t.Errorf("the median of no samples = %v, want NaN", got)
		}
	}
}

func TestMostAllocations(t *testing.T) {
	text := "BenchmarkRequest/a \t 100\t 9000 ns/op\t 512 B/op\t 12 allocs/op\nBenchmarkRequest/b \t 100\t 9000 ns/op\t 0 " +
		"B/op\t 0 allocs/op\n"
	if got, err := mostAllocations(text); got != 12 || err != nil {
		t.Errorf("got %v, %v, want 12", got, err)
	}
	if _, err := mostAllocations("PASS\nok\n"); err == nil {
		t.Error("a benchmark that did not run counted as no allocations")
	}
}
