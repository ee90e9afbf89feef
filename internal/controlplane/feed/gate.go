package feed

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

const (
	// MaxAtGate bounds the connections that are waiting for their handshake to begin.
	MaxAtGate = 8192
	// gateTimeout is as long as a sidecar can be held and still finish its handshake. Each attempt costs it a new key.
	gateTimeout = spec.HandshakeTimeout - helloTimeout
	// maxAdmitting is how many are let in at once, so that a busy operator admits more slowly.
	// One gives its place up after longestAdmission, so that peers who stall cannot shut the gate.
	maxAdmitting     = 128
	longestAdmission = time.Second
	// longestCrowd keeps a peer that dials without end from passing every absent sidecar off as waiting.
	longestCrowd = time.Minute
)

var errNoTurn = errors.New("too many sidecars are connecting at once")

// gate lets handshakes begin in order, no faster than they finish and their tokens can be reviewed. Without it,
// thousands of sidecars that reconnect together share the CPU until all of their handshakes time out, and then try again.
type gate struct {
	turns              *rate.Limiter
	waiting, admitting slots
	// expect is told until when a sidecar's absence may be the gate's own doing.
	expect func(until time.Time)

	mu                    sync.Mutex
	crowdBegan, crowdEnds time.Time
}

func newGate(expect func(until time.Time)) *gate {
	return &gate{
		turns:   rate.NewLimiter(reviewsPerSecond, reviewBurst),
		waiting: make(slots, MaxAtGate), admitting: make(slots, maxAdmitting), expect: expect,
	}
}

func (g *gate) noteCrowd() {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now()
	if now.After(g.crowdEnds) {
		g.crowdBegan = now
	}
	if g.crowdEnds = now.Add(reconnectGrace); now.Sub(g.crowdBegan) < longestCrowd {
		g.expect(g.crowdEnds)
	}
}

// pass waits for a turn. admitted is to be called once the peer has been accepted or refused.
func (g *gate) pass(ctx context.Context) (admitted func(), err error) {
	if g.turns.Tokens() < 1 || len(g.admitting) == maxAdmitting {
		g.noteCrowd()
		defer g.noteCrowd()
	}
	if !g.waiting.take() {
		return nil, errNoTurn
	}
	defer g.waiting.release()
	timeout := time.NewTimer(gateTimeout)
	defer timeout.Stop()
	select {
	case g.admitting <- struct{}{}:
	case <-timeout.C:
		return nil, errNoTurn
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if err := g.turns.Wait(ctx); err != nil {
		g.admitting.release()
		return nil, err
	}
	overdue := time.AfterFunc(longestAdmission, g.admitting.release)
	return func() {
		if overdue.Stop() {
			g.admitting.release()
		}
	}, nil
}
