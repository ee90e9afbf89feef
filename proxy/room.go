package proxy

import (
	"sync"

	"github.com/fusebox-operator/fusebox/proxy/internal/transport/connpair"
)

// reserve is the places past a room's limit that only privileged connections may take.
const reserve = 64

// room is the open connections of one direction. Each has its own, so that a flood in one starves no other.
type room struct {
	limit int
	// saturated is signalled when a connection is turned away, and new ones had better go direct.
	saturated chan struct{}
	// mayBypass says whether they may.
	mayBypass func() bool

	mu    sync.Mutex
	links map[*connpair.Pair]struct{}
	// dismiss is nil until the drain.
	dismiss func(*connpair.Pair)
}

func newRoom(limit int, mayBypass func() bool) *room {
	return &room{limit: limit, mayBypass: mayBypass, saturated: make(chan struct{}, 1), links: map[*connpair.Pair]struct{}{}}
}

func (r *room) enter(l *connpair.Pair, privileged bool) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if over := len(r.links) - r.limit; over >= reserve || over >= 0 && !privileged {
		return false
	}
	r.links[l] = struct{}{}
	if r.dismiss != nil {
		r.dismiss(l)
	}
	return true
}

func (r *room) leave(l *connpair.Pair) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.links, l)
}

func (r *room) size() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.links)
}

func (r *room) each(do func(*connpair.Pair)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for l := range r.links {
		do(l)
	}
}

// drain dismisses the connections that are open, and those that come later.
func (r *room) drain(dismiss func(*connpair.Pair)) {
	r.mu.Lock()
	r.dismiss = dismiss
	r.mu.Unlock()
	r.each(dismiss)
}

func (r *room) saturate() {
	if !r.mayBypass() {
		return
	}
	select {
	case r.saturated <- struct{}{}:
	default:
	}
}
