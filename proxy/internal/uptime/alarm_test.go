package uptime

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestAnAlarmRingsAtItsEarliestMomentUntilItIsStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, rings := time.Now(), make(chan time.Duration, 8)
		alarm := NewAlarm(func() { rings <- time.Since(began) })
		for _, moments := range [][]time.Duration{{Never}, {3, 1, 2}, {5}} {
			for _, at := range moments {
				alarm.Set(0, at)
			}
			time.Sleep(10 * time.Nanosecond)
			alarm.Fired()
		}
		alarm.Set(0, 1)
		alarm.Stop()
		alarm.Fired() // A ring may have been waiting for the owner's lock.
		alarm.Set(0, 1)
		time.Sleep(10 * time.Nanosecond)
		var got []time.Duration
		for len(rings) > 0 {
			got = append(got, <-rings)
		}
		if want := []time.Duration{11, 25}; !slices.Equal(got, want) {
			t.Fatalf("it rang at %v, want %v", got, want)
		}
	})
}
