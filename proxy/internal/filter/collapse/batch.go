package collapse

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/filter/cache"
)

const (
	// MaxGathering bounds a route's batches that are still taking members. A call that needs another goes on alone.
	MaxGathering = 256
	// MaxMembers bounds the callers in a batch, who may outnumber its keys. At the bound it is sent.
	MaxMembers = 1024
)

// lobby is where one route's batches gather. mu guards them and their turns too.
type lobby struct {
	window  time.Duration
	maxKeys int

	mu        sync.Mutex
	gathering map[cache.Key]*batch
}

// batch is callers whose requests differ only in their key.
type batch struct {
	lobby  *lobby
	group  cache.Key
	target target
	due    time.Duration
	// closed is closed once it takes no more members.
	closed chan struct{}

	// wanted counts the members who want each key.
	wanted        map[string]int
	members, room int
	turn          *turn
}

// turn is one member's try at sending the batch.
type turn struct {
	over chan struct{}
	// answer may be read once over is closed. It is nil if the sender left without one.
	answer *answer
}

// member is one caller in a batch. As its sender, it is the filter.Audience.
type member struct {
	batch  *batch
	key    string
	joined time.Duration
}

// join returns nil if there is no room.
func (l *lobby) join(group cache.Key, to target, key string, now time.Duration) *member {
	room := roomFor(key)
	if room > to.room() {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	b := l.gathering[group]
	if b != nil && b.wanted[key] == 0 && room > b.room {
		b.close()
		b = nil
	}
	if b == nil {
		if len(l.gathering) >= MaxGathering {
			return nil
		}
		if l.gathering == nil {
			l.gathering = map[cache.Key]*batch{}
		}
		b = &batch{lobby: l, group: group, target: to, due: now + l.window, closed: make(chan struct{}), wanted: map[string]int{}, room: to.room()}
		l.gathering[group] = b
	}
	if b.wanted[key]++; b.wanted[key] == 1 {
		b.room -= room
	}
	if b.members++; b.members >= MaxMembers || len(b.wanted) >= l.maxKeys {
		b.close()
	}
	return &member{b, key, now}
}

func (b *batch) close() {
	if b.lobby.gathering[b.group] == b {
		delete(b.lobby.gathering, b.group)
		close(b.closed)
	}
}

func (m *member) leave() {
	b := m.batch
	b.lobby.mu.Lock()
	defer b.lobby.mu.Unlock()
	if b.wanted[m.key]--; b.wanted[m.key] == 0 {
		delete(b.wanted, m.key)
		b.room += roomFor(m.key)
	}
	if b.members--; b.members == 0 {
		b.close()
	}
}

// takeTurn returns the turn to wait on or, with what to send, one that is this member's to end.
func (m *member) takeTurn() (t *turn, send []byte) {
	b := m.batch
	b.lobby.mu.Lock()
	defer b.lobby.mu.Unlock()
	if b.turn != nil {
		return b.turn, nil
	}
	b.close()
	b.turn = &turn{over: make(chan struct{})}
	return b.turn, b.target.with(slices.Sorted(maps.Keys(b.wanted)))
}

func (m *member) endTurn(t *turn, a *answer) {
	b := m.batch
	b.lobby.mu.Lock()
	defer b.lobby.mu.Unlock()
	if t.answer = a; a == nil {
		b.turn = nil
	}
	close(t.over)
}

func (m *member) wanted() map[string]int {
	m.batch.lobby.mu.Lock()
	defer m.batch.lobby.mu.Unlock()
	return maps.Clone(m.batch.wanted)
}

func (m *member) Waiting() bool {
	m.batch.lobby.mu.Lock()
	defer m.batch.lobby.mu.Unlock()
	return m.batch.members > 1
}

// Answered has nothing to do, because a batch's head is never committed.
func (m *member) Answered(bool) {}
