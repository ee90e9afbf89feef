package overview

import (
	"sync"
	"sync/atomic"
	"time"
)

// shareFor is under a second, so that a reader who asks once a second never gets the same answer twice.
const shareFor = 900 * time.Millisecond

// share returns a function whose callers share one result of build while it is fresh. Nothing is kept after that.
func share[T any](build func() T) func() T {
	var current atomic.Pointer[func() T]
	return func() T {
		for {
			if result := current.Load(); result != nil {
				return (*result)()
			}
			current.CompareAndSwap(nil, new(sync.OnceValue(func() T {
				// A build that is slow is shared the longer, so readers cannot keep the operator at it.
				began := time.Now()
				defer func() {
					took := time.Since(began)
					time.AfterFunc(max(shareFor-took, took), func() { current.Store(nil) })
				}()
				return build()
			})))
		}
	}
}
