package memory

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// The heap is compared with the budget this often while the budget is in use, and while it is not.
	busyInterval, quietInterval = 250 * time.Millisecond, 10 * time.Second
	// recheckInterval is how long a large surplus is believed without a new collection.
	recheckInterval = 5 * time.Second
	// minCollectionInterval keeps bursts of traffic from spending the sidecar's one core on collections.
	minCollectionInterval = 2 * time.Second
)

// Govern keeps Go's runtime in step with the budget, and never returns. It is for a process that is nothing but a sidecar.
// The collector's soft limit shrinks as the kernel's share grows, and what the estimates miss is drawn as Other.
func Govern() {
	g := governor{ceiling: debug.SetMemoryLimit(-1), sockets: -step}
	g.samples = []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	timer := time.NewTimer(0)
	for interval := quietInterval; ; {
		select {
		case <-moved:
			if interval == quietInterval {
				interval = busyInterval
				timer.Reset(interval)
			}
		case <-timer.C:
			g.drawSurplus()
			if interval = quietInterval; Used() > Budget()/4 {
				interval = busyInterval
			}
			timer.Reset(interval)
		}
		g.limitHeap()
	}
}

type governor struct {
	// ceiling is GOMEMLIMIT, which is never exceeded.
	ceiling int64
	// sockets is the kernel's share when the soft limit was last set. Setting it stops the world, so that is done in steps.
	sockets     int64
	samples     []metrics.Sample
	collectedAt time.Time
}

func (g *governor) limitHeap() {
	if sockets := usedByKernel(); max(sockets-g.sockets, g.sockets-sockets) >= step {
		tighter := sockets > g.sockets
		g.sockets = sockets
		soft := min(g.ceiling, Budget()+runtimeBase-sockets)
		debug.SetMemoryLimit(soft)
		// The limit acts only when Go allocates, and filling a socket's queue allocates nothing.
		if tighter && mapped() > soft+step {
			debug.FreeOSMemory()
		}
	}
}

func mapped() int64 {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64() - samples[1].Value.Uint64())
}

// drawSurplus collects before it believes a rise, since the live heap is that of the last collection.
func (g *governor) drawSurplus() {
	drawn, surplus := UsedFor(Other), g.surplus()
	rose := surplus > drawn+step && Used()-drawn+surplus > Trim.bytes()
	if rose && time.Since(g.collectedAt) < minCollectionInterval {
		return // Buffers that were just given back look like a rise too.
	}
	if rose || drawn > step && Trim.Reached() && time.Since(g.collectedAt) > recheckInterval {
		runtime.GC()
		runtime.GC() // The second empties the pools.
		g.collectedAt, surplus = time.Now(), g.surplus()
	}
	Add(Other, int(surplus-drawn))
}

func (g *governor) surplus() int64 {
	metrics.Read(g.samples)
	held := int64(g.samples[0].Value.Uint64() + g.samples[1].Value.Uint64())
	return max(0, held-runtimeBase-(Used()-usedByKernel()-UsedFor(Other)))
}
