package proxy

import (
	"context"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestASaturatedSidecarLetsGoOfCaptureForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, r := &Server{options: Options{Log: slog.New(slog.DiscardHandler)}}, newConnLimiter(1, func() bool { return true })
		var beating atomic.Bool
		ctx, stop := context.WithCancel(t.Context())
		go s.holdCapture(ctx, r, func(ctx context.Context) error {
			beating.Store(true)
			<-ctx.Done()
			beating.Store(false)
			return ctx.Err()
		})
		after := func(d time.Duration, want bool) {
			t.Helper()
			time.Sleep(d)
			synctest.Wait()
			if got := beating.Load(); got != want {
				t.Fatalf("the heartbeat runs: %v, want %v", got, want)
			}
		}
		after(0, true)
		r.saturate()
		after(0, false)
		r.saturate() // Still full, before the redirect has lapsed.
		after(saturationPause, true)
		stop()
		after(0, false)
	})
}
