package proxy

import (
	"context"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/discovery/targets"
	"github.com/fusebox-operator/fusebox/proxy/internal/transport/forward"
)

const (
	// firstLookupWait is the most that a new pod's start waits for DNS.
	firstLookupWait = time.Second
	lookupTimeout   = 5 * time.Second
	// A name is resolved again this often, so that no call goes to an address that it has given up.
	lookupInterval   = 30 * time.Second
	parallelLookups  = 8
	maxHostAddresses = 32
)

// hostResolver finds the addresses of the names that host policies cover, so that a policy can answer for a host that is down.
type hostResolver struct {
	resolver forward.Resolver
	table    *targets.Table
	names    atomic.Pointer[[]string]
	// resolved is closed once the first names have been looked up.
	resolved chan struct{}
	wake     chan struct{}
}

func newHostResolver(resolver forward.Resolver, table *targets.Table) *hostResolver {
	return &hostResolver{resolver: resolver, table: table, resolved: make(chan struct{}), wake: make(chan struct{}, 1)}
}

func (r *hostResolver) setNames(names []string) {
	if before := r.names.Swap(&names); before == nil || !slices.Equal(*before, names) {
		select {
		case r.wake <- struct{}{}:
		default:
		}
	}
}

type lookup struct {
	addresses []netip.Addr
	at        time.Time
	failed    bool
}

func (r *hostResolver) run(ctx context.Context) {
	markResolved := sync.OnceFunc(func() { close(r.resolved) })
	known := map[string]lookup{}
	for names := []string(nil); ; {
		var due <-chan time.Time
		if len(names) > 0 {
			due = time.After(lookupInterval)
		}
		select {
		case <-ctx.Done():
			return
		case <-r.wake:
		case <-due:
		}
		names = *r.names.Load()
		lookups, changed := r.lookUp(ctx, names, known)
		if changed || len(known) != len(names) {
			hosts := make([]targets.Host, len(names))
			clear(known)
			for i, name := range names {
				known[name], hosts[i] = lookups[i], targets.Host{Name: name, Addresses: lookups[i].addresses, Stale: lookups[i].failed}
			}
			r.table.SetHostAddresses(hosts)
		}
		markResolved()
	}
}

// lookUp resolves the names that are due. One that fails keeps its last addresses.
func (r *hostResolver) lookUp(ctx context.Context, names []string, known map[string]lookup) (lookups []lookup, changed bool) {
	lookups = make([]lookup, len(names))
	slots := make(chan struct{}, parallelLookups)
	var running sync.WaitGroup
	for i, name := range names {
		if lookups[i] = known[name]; time.Since(lookups[i].at) < lookupInterval {
			continue
		}
		lookups[i].at, changed = time.Now(), true
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
			defer cancel()
			found, err := r.resolver.LookupNetIP(ctx, "ip", name)
			lookups[i].failed = err != nil
			if err == nil {
				lookups[i].addresses = nil
				for _, ip := range found[:min(len(found), maxHostAddresses)] {
					lookups[i].addresses = append(lookups[i].addresses, ip.Unmap())
				}
			}
		})
	}
	running.Wait()
	return lookups, changed
}
