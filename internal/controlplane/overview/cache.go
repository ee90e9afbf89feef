package overview

import (
	"sync"
	"sync/atomic"
	"time"
)

// cacheFor is under a second, so that a reader who asks once a second never gets the same answer twice.
const cacheFor = 900 * time.Millisecond

// cached returns a function whose callers share one result of build while it is fresh. Nothing is kept after that.
func cached[T any](build func() T) func() T {
	var current atomic.Pointer[func() T]
	return func() T {
		for {
			if result := current.Load(); result != nil {
				return (*result)()
			}
			current.CompareAndSwap(nil, new(sync.OnceValue(func() T {
				// A slow build is cached for as long as it took, so readers can use at most half a core.
				began := time.Now()
				defer func() {
					took := time.Since(began)
					time.AfterFunc(max(cacheFor-took, took), func() { current.Store(nil) })
				}()
				return build()
			})))
		}
	}
}
