package entrance

import (
	"hash/maphash"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
)

// Registry holds the inbound calls that are being served. It is safe for concurrent use.
type Registry struct {
	seed   maphash.Seed
	names  names
	shards [shards]shard
}

// NewRegistry returns a registry with no calls.
func NewRegistry() *Registry {
	r := &Registry{seed: maphash.MakeSeed()}
	r.names.learned.Store(&map[string]*learnedName{})
	r.SetPrefixes(nil)
	return r
}

// SetPrefixes replaces the entrances that limits name. Calls that have entered keep their names.
func (r *Registry) SetPrefixes(prefixes []string) { r.names.setPrefixes(prefixes) }

// Ticket is one inbound call's place in a registry. The zero value is none.
type Ticket struct {
	registry   *Registry
	keys       keys
	overflowed [len(keys{})]bool
	label      uint64
}

// Enter records an inbound call until its ticket's Leave, which must be called once. It keeps nothing of request.
func (r *Registry) Enter(request *protocol.Request) Ticket {
	t := Ticket{keys: keysOf(r.seed, request)}
	if t.keys == (keys{}) {
		return t
	}
	t.keys[b3Parent] = 0 // That span is the caller's, and may have several calls here.
	label := r.names.label(request.Target)
	t.registry, t.label = r, label.hash(r.seed)
	for i, key := range t.keys {
		if key != 0 {
			t.overflowed[i] = !r.shard(key).add(key, t.label, &label)
		}
	}
	return t
}

// Leave ends the call.
func (t Ticket) Leave() {
	for i, key := range t.keys {
		if key != 0 {
			t.registry.shard(key).remove(key, t.label, t.overflowed[i])
		}
	}
}

// Lookup returns the entrance of an outbound call, or nothing if no inbound call that is being served shares an ID with it.
func (r *Registry) Lookup(request *protocol.Request) (name string) {
	var found [len(keys{})]string
	for i, key := range keysOf(r.seed, request) {
		// A span that came in was passed on as it was, so its parent is an earlier call's.
		if key != 0 && (i != b3Parent || found[b3Span] == "") {
			found[i] = r.shard(key).find(key, &r.names)
		}
		// Each ID gives a prefix of the same path, so the longest says most.
		if len(found[i]) > len(name) {
			name = found[i]
		}
	}
	return name
}

func (r *Registry) shard(key uint64) *shard { return &r.shards[key%shards] }
