//go:build linux

package main

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
)

// noProxy names the direct calls that added latency is measured against.
const noProxy = "direct"

// bench is a run whose programs are installed.
type bench struct {
	options
	machine
	programs map[string]program // by the proxy's name
}

type program struct{ path, version string }

func newBench(ctx context.Context, o options) (b *bench, err error) {
	b = &bench{options: o, programs: map[string]program{}}
	for _, p := range o.proxies {
		path, err := p.locate(ctx, o.bin)
		if err != nil {
			return nil, err
		}
		version, err := versionOf(ctx, path, p.versionArg)
		if err != nil {
			return nil, err
		}
		b.programs[p.name] = program{path, version}
	}
	b.machine, err = claimMachine(ctx)
	return b, err
}

// measure runs every scenario once a round, so that a burst of noise spoils one sample of a figure and not all.
func (b *bench) measure(ctx context.Context) (results, error) {
	measured := results{}
	for _, s := range b.scenarios {
		if s.inspect == nil {
			continue
		}
		fmt.Fprintln(os.Stderr, "Measuring:", s.name)
		found, err := s.inspect(ctx)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", s.name, err)
		}
		measured.add(s.name, fusebox, found)
	}
	for round := range b.rounds {
		for _, s := range b.scenarios {
			if s.inspect != nil {
				continue
			}
			fmt.Fprintf(os.Stderr, "Round %d of %d: %s\n", round+1, b.rounds, s.name)
			if err := b.compare(ctx, s, round, measured); err != nil {
				return nil, fmt.Errorf("%s: %w", s.name, err)
			}
		}
	}
	return measured, nil
}

// compare runs a trial of each proxy. A different one goes first in each round.
func (b *bench) compare(ctx context.Context, s scenario, round int, measured results) (err error) {
	var direct measurements
	if s.traffic.Rate > 0 {
		if direct, err = b.tryDirect(ctx, s); err != nil {
			return fmt.Errorf("with no proxy: %w", err)
		}
		measured.add(s.name, noProxy, direct)
	}
	for turn := range b.proxies {
		p := b.proxies[(round+turn)%len(b.proxies)]
		if !s.includes(p.name) {
			continue
		}
		found, err := b.try(ctx, s, p)
		if err != nil {
			return fmt.Errorf("%s: %w", p.name, err)
		}
		if direct != nil {
			found[addedP50], found[addedP99] = found[p50]-direct[p50], found[p99]-direct[p99]
		}
		measured.add(s.name, p.name, found)
	}
	return nil
}

func (b *bench) tryDirect(ctx context.Context, s scenario) (measurements, error) {
	rig, err := s.newRig()
	if err != nil {
		return nil, err
	}
	defer rig.Close()
	t := &trial{rig: rig, address: rig.Backend(), traffic: s.traffic, duration: b.duration}
	return t.direct(ctx)
}

func (b *bench) try(ctx context.Context, s scenario, p proxy) (found measurements, err error) {
	t := &trial{traffic: s.traffic, duration: b.duration}
	if t.rig, err = s.newRig(); err != nil {
		return nil, err
	}
	defer t.rig.Close()
	if t.address, err = freeAddress(); err != nil {
		return nil, err
	}
	folder, err := os.MkdirTemp("", "fusebox-bench-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(folder)
	args, err := p.configure(ctx, setup{Listen: t.address, Upstream: t.rig.Backend(), scenario: s, folder: folder, bin: b.bin})
	if err != nil {
		return nil, err
	}
	if t.process, err = startOn(b.proxyCore, folder, p.env, b.programs[p.name].path, args); err != nil {
		return nil, err
	}
	defer func() {
		t.process.stop()
		if err != nil && len(t.process.log) > 0 {
			err = fmt.Errorf("%w\nIts log:\n%s", err, t.process.log)
		}
	}()
	if err := t.awaitReady(ctx); err != nil {
		return nil, err
	}
	if s.measure != nil {
		return s.measure(t, ctx)
	}
	return t.underLoad(ctx)
}

func freeAddress() (netip.AddrPort, error) {
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		return netip.AddrPort{}, err
	}
	defer listener.Close()
	return netip.ParseAddrPort(listener.Addr().String())
}
