package feed

import (
	"context"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/onsi/gomega"
)

func TestOnlyALastingBacklogStartsBackpressureAndOnlyForAWhile(t *testing.T) {
	var s backpressure
	now, announced := time.Now(), 0
	for _, step := range []struct {
		samples  int
		runnable uint64
		behind   bool
	}{
		{backlogSamples - 1, 5000, false},
		{1, maxBacklog, false},
		{backlogSamples - 1, 5000, false},
		{10, 5000, true},
		{int(backpressureDuration/sampleInterval) - 1, 0, true},
		{1, 0, false},
	} {
		for range step.samples {
			if now = now.Add(sampleInterval); s.sample(now, step.runnable) {
				announced++
			}
		}
		if s.active.Load() != step.behind {
			t.Fatalf("wrong after %+v", step)
		}
	}
	if announced != 1 {
		t.Errorf("it was announced %d times", announced)
	}
}

func TestALongRunQueueStartsBackpressure(t *testing.T) {
	var s backpressure
	var busy sync.WaitGroup
	ctx, stop := context.WithCancel(t.Context())
	defer busy.Wait()
	defer stop()
	busy.Go(func() { s.monitor(ctx, logr.Discard(), newDecoder()) })
	for range 4 * maxBacklog {
		busy.Go(func() {
			for ctx.Err() == nil {
				runtime.Gosched()
			}
		})
	}
	gomega.NewWithT(t).Eventually(s.active.Load, time.Minute).Should(gomega.BeTrue())
}

func TestALongDecoderQueueStartsBackpressure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s backpressure
		d := newDecoder()
		d.waiting.Store(maxBacklog + 1)
		go s.monitor(t.Context(), logr.Discard(), d)
		if time.Sleep((backlogSamples + 1) * sampleInterval); !s.active.Load() {
			t.Error("backpressure did not start")
		}
	})
}
