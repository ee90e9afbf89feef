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

func TestOnlyALastingBacklogEasesSidecarsAndOnlyForAWhile(t *testing.T) {
	var s strain
	now, announced := time.Now(), 0
	for _, step := range []struct {
		samples  int
		runnable uint64
		behind   bool
	}{
		{strainedSamples - 1, 5000, false},
		{1, strainedQueue, false},
		{strainedSamples - 1, 5000, false},
		{10, 5000, true},
		{int(easeFor/strainInterval) - 1, 0, true},
		{1, 0, false},
	} {
		for range step.samples {
			if now = now.Add(strainInterval); s.note(now, step.runnable) {
				announced++
			}
		}
		if s.behind.Load() != step.behind {
			t.Fatalf("wrong after %+v", step)
		}
	}
	if announced != 1 {
		t.Errorf("it was announced %d times", announced)
	}
}

func TestTheRuntimesQueueIsWhatIsWatched(t *testing.T) {
	var s strain
	var busy sync.WaitGroup
	ctx, stop := context.WithCancel(t.Context())
	defer busy.Wait()
	defer stop()
	busy.Go(func() { s.watch(ctx, logr.Discard(), newDecoder()) })
	for range 4 * strainedQueue {
		busy.Go(func() {
			for ctx.Err() == nil {
				runtime.Gosched()
			}
		})
	}
	gomega.NewWithT(t).Eventually(s.behind.Load, time.Minute).Should(gomega.BeTrue())
}

func TestSoIsTheDecodersQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s strain
		d := newDecoder()
		d.waiting.Store(strainedQueue + 1)
		go s.watch(t.Context(), logr.Discard(), d)
		if time.Sleep((strainedSamples + 1) * strainInterval); !s.behind.Load() {
			t.Error("the sidecars were not eased")
		}
	})
}
