package ratelimit

import "time"

// Waiter is a call in a gate's line. It can be used again once it is out.
//
// Turns go to whoever is first, and are not fixed on arrival. So those behind a leaver move up,
// and a change of rate holds at once for the calls that are already waiting.
type Waiter struct {
	// Wake, which must have room for one, says that Poll may have a new answer.
	Wake chan struct{}

	inLine         bool
	before, behind *Waiter
}

// Join puts a call that holds a place at the back of the line.
func (g *Gate) Join(r *Rule, now time.Duration, w *Waiter) {
	g.advance(r, now)
	g.queue.push(w)
}

// Poll returns 0 once the waiter has had its turn, which uses up its place. Until then it returns how long to wait for Wake.
func (g *Gate) Poll(r *Rule, now time.Duration, w *Waiter) time.Duration {
	switch g.advance(r, now); {
	case !w.inLine:
		return 0
	case w != g.queue.first:
		return Never
	}
	return max(1, g.bucket.wait(r, 1))
}

// Leave gives up the waiter's place, unless it has had its turn.
func (g *Gate) Leave(w *Waiter) {
	if !w.inLine {
		return
	}
	first := w == g.queue.first
	g.queue.remove(w)
	if g.held--; first {
		g.queue.wakeFirst()
	}
}

// advance gives each turn that is due at the moment when it fell due, so timers that ring late do not lower the rate.
func (g *Gate) advance(r *Rule, now time.Duration) {
	first := g.queue.first
	for w := first; w != nil; w = g.queue.first {
		turn := g.bucket.at + g.bucket.wait(r, 1)
		if turn > max(now, g.bucket.at) {
			break
		}
		g.bucket.refill(r, turn)
		g.bucket.take(r)
		g.queue.remove(w)
		g.held--
		w.wake()
	}
	if g.queue.first != first {
		g.queue.wakeFirst()
	}
	g.bucket.refill(r, now)
}

// queue is linked through its waiters, because container/list would allocate for each.
type queue struct{ first, last *Waiter }

func (q *queue) push(w *Waiter) {
	w.inLine, w.before = true, q.last
	if q.last == nil {
		q.first = w
	} else {
		q.last.behind = w
	}
	q.last = w
}

func (q *queue) remove(w *Waiter) {
	if w.before == nil {
		q.first = w.behind
	} else {
		w.before.behind = w.behind
	}
	if w.behind == nil {
		q.last = w.before
	} else {
		w.behind.before = w.before
	}
	w.inLine, w.before, w.behind = false, nil, nil
}

// wakeFirst has the first waiter set its timer, which is the only one that follows the rate.
func (q *queue) wakeFirst() {
	if q.first != nil {
		q.first.wake()
	}
}

func (w *Waiter) wake() {
	select {
	case w.Wake <- struct{}{}:
	default:
	}
}
