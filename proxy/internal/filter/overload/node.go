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

// nodeWatch samples /proc, where a container sees the whole node's CPU time and load average.
type nodeWatch struct {
	proc       fs.FS
	log        *slog.Logger
	quit, done chan struct{}
}

// start keeps hot saying whether the node is beyond a threshold, until stop.
func (w *nodeWatch) start(rules spec.Overload, hot *atomic.Bool) {
	w.quit, w.done = make(chan struct{}), make(chan struct{})
	go func() {
		defer close(w.done)
		defer hot.Store(false)
		ticker := time.NewTicker(sampleEvery)
		defer ticker.Stop()
		var last cpuTime
		for warned := false; ; {
			beyond, err := w.sample(&rules, &last)
			if err != nil && !warned {
				w.log.Warn("a node threshold of overload cannot act; use maxMeanLatency or maxConcurrent on this node", "error", err)
				warned = true
			}
			hot.Store(beyond)
			select {
			case <-ticker.C:
			case <-w.quit:
				return
			}
		}
	}()
}

func (w *nodeWatch) stop() {
	if w.quit != nil {
		close(w.quit)
		<-w.done
		w.quit = nil
	}
}

func (w *nodeWatch) sample(rules *spec.Overload, last *cpuTime) (beyond bool, err error) {
	var cpuErr, loadErr error
	if rules.MaxNodeCPUPercent > 0 {
		var now cpuTime
		now, cpuErr = w.cpuTime()
		busy, all := now.busy-last.busy, now.all-last.all
		// At or above, since a node never passes 100.
		beyond = last.all > 0 && all > 0 && 100*busy >= int64(rules.MaxNodeCPUPercent)*all
		*last = now
	}
	if rules.MaxNodeLoad > 0 {
		var load float64
		loadErr = w.scan("loadavg", "%f", &load)
		beyond = beyond || load > float64(rules.MaxNodeLoad)
	}
	return beyond, errors.Join(cpuErr, loadErr)
}

// cpuTime is in ticks since boot, over all cores.
type cpuTime struct{ busy, all int64 }

func (w *nodeWatch) cpuTime() (cpuTime, error) {
	var user, nice, system, idle, iowait, irq, softirq, steal int64
	if err := w.scan("stat", "cpu %d %d %d %d %d %d %d %d", &user, &nice, &system, &idle, &iowait, &irq, &softirq, &steal); err != nil {
		return cpuTime{}, err
	}
	busy := user + nice + system + irq + softirq + steal
	return cpuTime{busy: busy, all: busy + idle + iowait}, nil
}

// scan reads only the start of a file: on a large node the rest of stat runs to many kilobytes.
func (w *nodeWatch) scan(name, format string, into ...any) error {
	file, err := w.proc.Open(name)
	if err == nil {
		defer file.Close()
		_, err = fmt.Fscanf(bufio.NewReaderSize(file, 256), format, into...)
	}
	if err != nil {
		return fmt.Errorf("reading /proc/%s: %w", name, err)
	}
	return nil
}
