//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"runtime"
	"time"

	"github.com/fusebox-operator/fusebox/test/internal/load"
	"github.com/fusebox-operator/fusebox/test/internal/measure"
)

// trial is one fresh proxy under one scenario.
type trial struct {
	rig      load.Rig
	process  *process
	address  netip.AddrPort
	traffic  load.Traffic
	duration time.Duration
}

// awaitReady calls until the answer is right. Where refusals are wanted, these are the failures that open the circuit.
func (t *trial) awaitReady(ctx context.Context) error {
	deadline := time.Now().Add(20 * time.Second)
	for {
		_, err := t.rig.Run(ctx, t.address, load.Traffic{Callers: 1, Refused: t.traffic.Refused, Reconnect: t.traffic.Reconnect}, 0)
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("it never became ready: %w", err)
		}
		select {
		case <-time.After(5 * time.Millisecond):
		case <-t.process.exited:
			return errors.New("it ended before it was ready")
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// warmUp opens every connection and fills the proxy's pools.
func (t *trial) warmUp(ctx context.Context) error {
	traffic := t.traffic
	traffic.Rate, traffic.BodyBytes = 0, min(traffic.BodyBytes, 1<<20)
	// In each part every caller starts at once, which makes a proxy open as many upstream connections as it will need.
	const parts = 4
	// It also lasts until every key has been sent, so that the proxy is measured with all that it keeps of them.
	for part, calls := 0, 0; part < parts || calls < traffic.Keys; part++ {
		result, err := t.rig.Run(ctx, t.address, traffic, t.duration/5/parts)
		if err != nil {
			return err
		}
		calls += result.Calls
	}
	runtime.GC() // Now, rather than in the middle of the measurement.
	return nil
}

func (t *trial) underLoad(ctx context.Context) (measurements, error) {
	if err := t.warmUp(ctx); err != nil {
		return nil, err
	}
	before, err := measure.CPUTime(t.process.Pid)
	if err != nil {
		return nil, err
	}
	start := time.Now()
	result, err := t.rig.Run(ctx, t.address, t.traffic, t.duration)
	if err != nil {
		return nil, err
	}
	elapsed := time.Since(start)
	after, err := measure.CPUTime(t.process.Pid)
	if err != nil {
		return nil, err
	}
	if t.traffic.Cached && result.Cached < result.Calls {
		return nil, fmt.Errorf("only %d of %d calls were cache hits", result.Cached, result.Calls)
	}
	found := latencyMeasurements(result.Latencies)
	found[cpuPerCall] = microseconds(after-before) / float64(result.Calls)
	found[callsPerSecond] = float64(result.Calls) / elapsed.Seconds()
	found[busy] = 100 * float64(after-before) / float64(elapsed)
	found[resident], err = measure.PeakResident(t.process.Pid)
	return found, err
}

// direct measures latency with no proxy: the trial's address is the backend's.
func (t *trial) direct(ctx context.Context) (measurements, error) {
	if err := t.warmUp(ctx); err != nil {
		return nil, err
	}
	result, err := t.rig.Run(ctx, t.address, t.traffic, t.duration)
	return latencyMeasurements(result.Latencies), err
}

func (t *trial) atRest(ctx context.Context) (measurements, error) {
	select {
	case <-time.After(t.duration / 2):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	now, err := measure.ResetPeak(t.process.Pid)
	return measurements{resident: now}, err
}

func (t *trial) duringOneCall(ctx context.Context) (measurements, error) {
	if err := t.warmUp(ctx); err != nil {
		return nil, err
	}
	before, err := measure.ResetPeak(t.process.Pid)
	if err != nil {
		return nil, err
	}
	if _, err := t.rig.Run(ctx, t.address, t.traffic, 0); err != nil {
		return nil, err
	}
	peak, err := measure.PeakResident(t.process.Pid)
	return measurements{resident: peak, growth: peak - before}, err
}
