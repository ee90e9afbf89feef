package collapse

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/filter/cache"
)

const (
	// maxOpenBatches bounds a route's batches that are still taking members. A call that needs another goes on alone.
	maxOpenBatches = 256
	// maxMembers bounds the callers in a batch, who may outnumber its keys. At the bound it is sent.
	maxMembers = 1024
)

// batcher holds one route's open batches. mu guards the batches and their send attempts too.
type batcher struct {
	window  time.Duration
	maxKeys int

	mu   sync.Mutex
	open map[cache.Key]*batch
}

// batch is callers whose requests differ only in their key.
type batch struct {
	batcher *batcher
	id      cache.Key
	target  target
	due     time.Duration
	// closed is closed once it takes no more members.
	closed chan struct{}

	// wanted counts the members who want each key.
	wanted             map[string]int
	members, bytesLeft int
	attempt            *sendAttempt
}

// sendAttempt is one member's try at sending the batch.
type sendAttempt struct {
	done chan struct{}
	// result may be read once done is closed. It is nil if the sender left without one.
	result *batchResult
}

// member is one caller in a batch. When it sends the batch, it is the filter.Waiters of that call.
type member struct {
	batch  *batch
	key    string
	joined time.Duration
}

// join adds a caller to the open batch with that ID, or to a new one. It returns nil if a bound has been reached.
func (br *batcher) join(id cache.Key, to target, key string, now time.Duration) *member {
	size := encodedSize(key)
	if size > to.bytesForKeys() {
		return nil
	}
	br.mu.Lock()
	defer br.mu.Unlock()
	b := br.open[id]
	if b != nil && b.wanted[key] == 0 && size > b.bytesLeft {
		b.close()
		b = nil
	}
	if b == nil {
		if len(br.open) >= maxOpenBatches {
			return nil
		}
		if br.open == nil {
			br.open = map[cache.Key]*batch{}
		}
		b = &batch{
			batcher: br, id: id, target: to, due: now + br.window,
			closed: make(chan struct{}), wanted: map[string]int{}, bytesLeft: to.bytesForKeys(),
		}
		br.open[id] = b
	}
	if b.wanted[key]++; b.wanted[key] == 1 {
		b.bytesLeft -= size
	}
	if b.members++; b.members >= maxMembers || len(b.wanted) >= br.maxKeys {
		b.close()
	}
	return &member{b, key, now}
}

func (b *batch) close() {
	if b.batcher.open[b.id] == b {
		delete(b.batcher.open, b.id)
		close(b.closed)
	}
}

func (m *member) leave() {
	b := m.batch
	b.batcher.mu.Lock()
	defer b.batcher.mu.Unlock()
	if b.wanted[m.key]--; b.wanted[m.key] == 0 {
		delete(b.wanted, m.key)
		b.bytesLeft += encodedSize(m.key)
	}
	if b.members--; b.members == 0 {
		b.close()
	}
}

// beginSend returns the attempt to wait on. If it also returns a target, this member must send that, and then call endSend.
func (m *member) beginSend() (attempt *sendAttempt, send []byte) {
	b := m.batch
	b.batcher.mu.Lock()
	defer b.batcher.mu.Unlock()
	if b.attempt != nil {
		return b.attempt, nil
	}
	b.close()
	b.attempt = &sendAttempt{done: make(chan struct{})}
	return b.attempt, b.target.with(slices.Sorted(maps.Keys(b.wanted)))
}

func (m *member) endSend(attempt *sendAttempt, result *batchResult) {
	b := m.batch
	b.batcher.mu.Lock()
	defer b.batcher.mu.Unlock()
	if attempt.result = result; result == nil {
		b.attempt = nil
	}
	close(attempt.done)
}

func (m *member) wanted() map[string]int {
	m.batch.batcher.mu.Lock()
	defer m.batch.batcher.mu.Unlock()
	return maps.Clone(m.batch.wanted)
}

func (m *member) Waiting() bool {
	m.batch.batcher.mu.Lock()
	defer m.batch.batcher.mu.Unlock()
	return m.batch.members > 1
}

// Answered has nothing to do, because a batch's head is never committed.
func (m *member) Answered(bool) {}
