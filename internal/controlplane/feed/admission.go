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
	// maxQueued bounds the connections that are waiting for their handshake to begin.
	maxQueued = 8192
	// queueTimeout is the longest that a sidecar can wait and still finish its handshake. Waiting is cheaper than a retry,
	// for which the sidecar generates a new key.
	queueTimeout = spec.HandshakeTimeout - helloTimeout
	// maxAdmitting bounds the handshakes in flight, so that a busy operator admits more slowly.
	// A handshake loses its slot after maxAdmissionTime, so that peers that stall cannot block the queue.
	maxAdmitting     = 128
	maxAdmissionTime = time.Second
	// maxSurge bounds how long a surge of connections excuses a sidecar's absence.
	// Otherwise a peer that dials without end would keep every disconnected sidecar out of status.
	maxSurge = time.Minute
)

// errQueueFull is not a refusal: the connection has had no handshake, so the peer cannot be told why.
var errQueueFull = errors.New("too many sidecars are connecting at once")

// admissionQueue lets handshakes begin in order, no faster than they finish and their tokens can be reviewed. Without it,
// thousands of sidecars that reconnect together share the CPU until all of their handshakes time out, and then try again.
type admissionQueue struct {
	limiter            *rate.Limiter
	waiting, admitting semaphore
	// extendGrace is told until when a sidecar may be absent only because it is in this queue.
	extendGrace func(until time.Time)

	mu                   sync.Mutex
	surgeStart, surgeEnd time.Time
}

func newAdmissionQueue(extendGrace func(until time.Time)) *admissionQueue {
	return &admissionQueue{
		limiter: rate.NewLimiter(reviewsPerSecond, reviewBurst),
		waiting: make(semaphore, maxQueued), admitting: make(semaphore, maxAdmitting), extendGrace: extendGrace,
	}
}

func (q *admissionQueue) recordSurge() {
	q.mu.Lock()
	defer q.mu.Unlock()
	now := time.Now()
	if now.After(q.surgeEnd) {
		q.surgeStart = now
	}
	q.surgeEnd = now.Add(reconnectGrace)
	if now.Sub(q.surgeStart) < maxSurge {
		q.extendGrace(q.surgeEnd)
	}
}

// wait returns when a handshake may begin. Call admitted once the peer has been accepted or refused.
func (q *admissionQueue) wait(ctx context.Context) (admitted func(), err error) {
	if q.limiter.Tokens() < 1 || len(q.admitting) == maxAdmitting {
		q.recordSurge()
		defer q.recordSurge()
	}
	if !q.waiting.tryAcquire() {
		return nil, errQueueFull
	}
	defer q.waiting.release()
	timeout := time.NewTimer(queueTimeout)
	defer timeout.Stop()
	select {
	case q.admitting <- struct{}{}:
	case <-timeout.C:
		return nil, errQueueFull
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if err := q.limiter.Wait(ctx); err != nil {
		q.admitting.release()
		return nil, err
	}
	overdue := time.AfterFunc(maxAdmissionTime, q.admitting.release)
	return func() {
		if overdue.Stop() {
			q.admitting.release()
		}
	}, nil
}
