package overload

import (
	"bufio"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

const sampleEvery = time.Second

// nodeSampler samples /proc, where a container sees the whole node's CPU time and load average.
type nodeSampler struct {
	proc       fs.FS
	log        *slog.Logger
	quit, done chan struct{}
}

// start samples the node until stop, and stores in busy whether it is past a threshold.
func (n *nodeSampler) start(rules spec.Overload, busy *atomic.Bool) {
	n.quit, n.done = make(chan struct{}), make(chan struct{})
	go func() {
		defer close(n.done)
		defer busy.Store(false)
		ticker := time.NewTicker(sampleEvery)
		defer ticker.Stop()
		var last cpuTime
		for warned := false; ; {
			exceeded, err := n.sample(&rules, &last)
			if err != nil && !warned {
				n.log.Warn("a node threshold of overload cannot act; use maxMeanLatency or maxConcurrent on this node", "error", err)
				warned = true
			}
			busy.Store(exceeded)
			select {
			case <-ticker.C:
			case <-n.quit:
				return
			}
		}
	}()
}

func (n *nodeSampler) stop() {
	if n.quit != nil {
		close(n.quit)
		<-n.done
		n.quit = nil
	}
}

func (n *nodeSampler) sample(rules *spec.Overload, last *cpuTime) (exceeded bool, err error) {
	var cpuErr, loadErr error
	if rules.MaxNodeCPUPercent > 0 {
		var now cpuTime
		now, cpuErr = n.cpuTime()
		busy, all := now.busy-last.busy, now.all-last.all
		// At or above, since a node never passes 100.
		exceeded = last.all > 0 && all > 0 && 100*busy >= int64(rules.MaxNodeCPUPercent)*all
		*last = now
	}
	if rules.MaxNodeLoad > 0 {
		var load float64
		loadErr = n.scan("loadavg", "%f", &load)
		exceeded = exceeded || load > float64(rules.MaxNodeLoad)
	}
	return exceeded, errors.Join(cpuErr, loadErr)
}

// cpuTime is in ticks since boot, over all cores.
type cpuTime struct{ busy, all int64 }

func (n *nodeSampler) cpuTime() (cpuTime, error) {
	var user, nice, system, idle, iowait, irq, softirq, steal int64
	if err := n.scan("stat", "cpu %d %d %d %d %d %d %d %d", &user, &nice, &system, &idle, &iowait, &irq, &softirq, &steal); err != nil {
		return cpuTime{}, err
	}
	busy := user + nice + system + irq + softirq + steal
	return cpuTime{busy: busy, all: busy + idle + iowait}, nil
}

// scan reads only the start of a file: on a large node the rest of stat runs to many kilobytes.
func (n *nodeSampler) scan(name, format string, into ...any) error {
	file, err := n.proc.Open(name)
	if err == nil {
		defer file.Close()
		_, err = fmt.Fscanf(bufio.NewReaderSize(file, 256), format, into...)
	}
	if err != nil {
		return fmt.Errorf("reading /proc/%s: %w", name, err)
	}
	return nil
}
