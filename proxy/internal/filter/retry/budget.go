package retry

import (
	"sync"
	"time"
)

const (
	// budgetSeconds is how long a call counts towards the budget, and a retry against it.
	budgetSeconds = 10
	// minPerSecond is allowed whatever the percentage, so that a quiet caller can retry at all.
	minPerSecond = 3
)

// Budget keeps retries to a share of recent calls, so that they cannot multiply the load on a target
// that is failing. The zero value is ready, and it is safe for concurrent use.
type Budget struct {
	mu      sync.Mutex
	newest  int64
	seconds [budgetSeconds]counts
}

type counts struct{ calls, retries int }

// deposit counts a call.
func (b *Budget) deposit(now time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.current(now).calls++
}

// withdraw counts a retry, if one is allowed.
func (b *Budget) withdraw(now time.Duration, percent int) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	current := b.current(now)
	var total counts
	for _, second := range b.seconds {
		total.calls += second.calls
		total.retries += second.retries
	}
	if current.retries >= minPerSecond && (total.retries+1)*100 > percent*total.calls {
		return false
	}
	current.retries++
	return true
}

// current returns the newest second. A time that was read just before another call's counts there too.
func (b *Budget) current(now time.Duration) *counts {
	second := int64(now / time.Second)
	for b.newest = max(b.newest, second-budgetSeconds); b.newest < second; {
		b.newest++
		b.seconds[b.newest%budgetSeconds] = counts{}
	}
	return &b.seconds[b.newest%budgetSeconds]
}
