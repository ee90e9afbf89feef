package ratelimit

import (
	"time"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// Gate is one limit's state for one key. Checking and taking are apart, so that a call can ask several gates before it pays any.
type Gate struct {
	bucket bucket
	queue  queue
	// held counts permits, or places in the queue. A place is booked before its call joins the line.
	held int
}

// Decision is a gate's answer to a call.
type Decision struct {
	Admit bool
	// Wait is the time until an admitted call's turn, or until a refused one might be admitted: Never if that is not known.
	Wait time.Duration
}

// NewGate returns a gate that is full, and cold if it warms up.
func NewGate(r *Rule, now time.Duration) Gate { return Gate{bucket: newBucket(r, now)} }

// Check judges a call that can wait for up to patience, and spends nothing.
func (g *Gate) Check(r *Rule, now, patience time.Duration) Decision {
	if r.concurrent {
		if g.held < r.permits {
			return Decision{Admit: true}
		}
		return Decision{Wait: Never}
	}
	g.advance(r, now)
	wait, allowed := g.bucket.wait(r, float64(g.held+1)), min(r.maxWait, patience)
	switch {
	case wait == Never:
		return Decision{Wait: Never}
	case wait > allowed:
		return Decision{Wait: wait - allowed}
	case g.held >= spec.MaxQueued:
		return Decision{Wait: max(1, g.bucket.wait(r, 1))}
	}
	return Decision{Admit: true, Wait: wait}
}

// Take gives the call just admitted a token. If the rule is paced, the call's turn is spent with no waiting for it.
func (g *Gate) Take(r *Rule) { g.bucket.take(r) }

// Refund undoes a Take made at takenAt, for a call that was never sent.
func (g *Gate) Refund(r *Rule, takenAt, now time.Duration) {
	g.advance(r, now)
	g.bucket.refund(r, now-takenAt)
}

// Hold gives the call just admitted a permit, or a place in the queue.
func (g *Gate) Hold() { g.held++ }

// Release returns a permit, or a place that Join has not been called for.
func (g *Gate) Release() { g.held-- }

// Held is the number of permits or places that are taken.
func (g *Gate) Held() int { return g.held }

// RestsAt returns when a gate with nothing held will be the same as a new one, so that it can be forgotten.
func (g *Gate) RestsAt(r *Rule) time.Duration {
	if r.concurrent {
		return -Never
	}
	return g.bucket.restsAt(r)
}

// SetRule carries the gate over to another rule of the same kind. If the bucket grows, topUp fills the new room.
func (g *Gate) SetRule(from, to *Rule, now time.Duration, topUp bool) {
	if to.concurrent {
		return
	}
	g.advance(from, now)
	b := &g.bucket
	if topUp {
		b.tokens += max(0, b.size(to)-b.size(from))
	}
	if to.period == 0 {
		b.warmUp = warmUp{loadedUntil: b.at, pausedUntil: b.at}
	}
	b.tokens, b.loadedUntil = min(b.tokens, b.size(to)), min(b.loadedUntil, b.at+to.memory)
	g.queue.wakeFirst()
}
