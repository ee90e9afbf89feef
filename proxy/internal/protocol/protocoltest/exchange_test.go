package protocoltest_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/internal/protocol/protocoltest"
	. "github.com/fusebox-operator/fusebox/proxy/internal/sidecartest"
)

func TestTheFakesDelayTakesTimeUnlessItIsInstant(t *testing.T) {
	for instant, wantElapsed := range map[bool]time.Duration{false: time.Hour, true: 0} {
		synctest.Test(t, func(t *testing.T) {
			x, began := protocoltest.Answered(500, time.Hour), time.Now()
			x.Instant = instant
			x.Send(protocol.Attempt{})
			outcome, err := x.Await(time.Minute, nil)
			Equal(t, err, protocol.ErrPending)
			Equal(t, outcome, protocol.Outcome{Waited: time.Minute})
			outcome, err = x.Await(protocol.Forever, nil)
			Must(t, err)
			Equal(t, outcome, protocol.Outcome{Status: protocol.Status{HTTP: 500}, Waited: time.Hour})
			Equal(t, time.Since(began), wantElapsed)
		})
	}
}
