package cache

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"net/netip"
	"slices"
	"sync"

	"github.com/fusebox-operator/fusebox/proxy/internal/filter"
	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
)

// Key stands for a request. It is a SHA-256 digest, so that nobody can craft a request with another's key.
type Key [sha256.Size]byte

// Keyer says which requests are the same. The zero value ignores only tracing headers.
type Keyer struct {
	// scope keeps rules apart in the Store. It covers ignored, so that an edit to that finds no old entry.
	scope   Key
	ignored []string
	// stored gives a request for a fresh response the key of the entry that it refreshes.
	stored bool
}

func storeKeyer(rule, scope string, ignored []string) Keyer {
	t := newText()
	t.add([]byte(rule))
	t.add([]byte(scope))
	for _, name := range ignored {
		t.addLower([]byte(name))
	}
	return Keyer{scope: t.sum(), ignored: ignored, stored: true}
}

// Key returns the key of r, with target in place of its own. from is nil for an outbound call.
func (k *Keyer) Key(from *filter.Origin, to netip.AddrPort, r *protocol.Request, target []byte) Key {
	return k.keyInTrace(from, to, r, target, nil)
}

func (k *Keyer) keyInTrace(from *filter.Origin, to netip.AddrPort, r *protocol.Request, target, trace []byte) Key {
	t := newText()
	address := to.Addr().As16()
	t.bytes = binary.BigEndian.AppendUint16(append(append(t.bytes, k.scope[:]...), address[:]...), to.Port())
	t.addCaller(from)
	t.add(trace)
	t.add(r.Authority)
	t.add(r.Method)
	t.add(target)
	for i, f := range r.Fields {
		if refreshes := k.stored && ageLimit(f) == 0; !refreshes && !k.ignores(f) {
			t.chosen = append(t.chosen, i)
		}
	}
	t.addChosen(r.Fields)
	return t.sum()
}

func (k *Keyer) ignores(f protocol.Field) bool {
	return slices.ContainsFunc(tracing, f.Is) || slices.ContainsFunc(k.ignored, f.Is)
}

// Variant stands for what r says in the ignored headers on which the response depends. A response suits
// another request with the same key only if their variants are equal. It is zero if it depends on none.
func (k *Keyer) Variant(r *protocol.Request, response *protocol.Response) Key {
	if !slices.ContainsFunc(response.Fields, causesVariants) {
		return Key{}
	}
	t := newText()
	for _, names := range [...][]string{tracing, k.ignored} {
		for _, name := range names {
			if !dependsOn(response, name) {
				continue
			}
			t.bytes = append(t.bytes, 'n')
			t.addLower([]byte(name))
			for _, f := range r.Fields {
				if f.Is(name) {
					t.bytes = append(t.bytes, 'v')
					t.add(f.Value)
				}
			}
		}
	}
	if len(t.bytes) == 0 {
		texts.Put(t)
		return Key{}
	}
	return t.sum()
}

func causesVariants(f protocol.Field) bool { return f.Is("vary") || f.Is("content-encoding") }

func dependsOn(response *protocol.Response, name string) bool {
	return slices.ContainsFunc(response.Fields, func(f protocol.Field) bool {
		// Servers often compress and forget to say Vary.
		return f.Is("vary") && f.Lists(name) ||
			f.Is("content-encoding") && (protocol.Field{Name: []byte("accept-encoding")}).Is(name)
	})
}

func (k Key) with(variant Key) Key {
	var both [2 * sha256.Size]byte
	copy(both[:], k[:])
	copy(both[sha256.Size:], variant[:])
	return sha256.Sum256(both[:])
}

// text is what a key is the digest of. Each part follows its length, so no two lists of parts read alike.
type text struct {
	bytes  []byte
	chosen []int
}

var texts = sync.Pool{New: func() any { return new(text) }}

func newText() *text {
	t := texts.Get().(*text)
	t.bytes, t.chosen = t.bytes[:0], t.chosen[:0]
	return t
}

func (t *text) add(part []byte) {
	t.bytes = append(binary.AppendUvarint(t.bytes, uint64(len(part))), part...)
}

// addCaller lets the pods of one service account share. An unknown caller shares only with its own address.
func (t *text) addCaller(from *filter.Origin) {
	switch {
	case from == nil:
		t.bytes = append(t.bytes, '-')
	case len(from.Name) > 0:
		t.bytes = append(t.bytes, 'c')
		t.add(from.Name)
	default:
		address := from.IP.As16()
		t.bytes = append(append(t.bytes, 'a'), address[:]...)
	}
}

func (t *text) addLower(part []byte) {
	t.bytes = binary.AppendUvarint(t.bytes, uint64(len(part)))
	for _, c := range part {
		t.bytes = append(t.bytes, lower(c))
	}
}

// addChosen sorts by name, because some clients send the same headers in a new order each time.
func (t *text) addChosen(fields []protocol.Field) {
	slices.SortFunc(t.chosen, func(a, b int) int {
		return cmp.Or(compareNames(fields[a].Name, fields[b].Name), a-b)
	})
	for _, i := range t.chosen {
		t.addLower(fields[i].Name)
		t.add(fields[i].Value)
	}
}

// sum ends the use of t.
func (t *text) sum() Key {
	defer texts.Put(t)
	return sha256.Sum256(t.bytes)
}

func compareNames(a, b []byte) int {
	return slices.CompareFunc(a, b, func(x, y byte) int { return cmp.Compare(lower(x), lower(y)) })
}

func lower(c byte) byte {
	if 'A' <= c && c <= 'Z' {
		return c + 'a' - 'A'
	}
	return c
}
