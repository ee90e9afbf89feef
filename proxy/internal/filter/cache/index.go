package cache

import (
	"maps"
	"slices"
)

// Below this size an index is not worth shrinking.
const smallIndex = 64

// table is a map that gives memory back. A plain one in each shard would stay as large as it ever was.
type table[K comparable, V any] struct {
	items map[K]V
	peak  int
}

func (t *table[K, V]) get(key K) V { return t.items[key] }

func (t *table[K, V]) set(key K, value V) {
	if t.items == nil {
		t.items = map[K]V{}
	}
	t.items[key] = value
	t.peak = max(t.peak, len(t.items))
}

func (t *table[K, V]) delete(key K) {
	delete(t.items, key)
	if t.peak > smallIndex && len(t.items) < t.peak/4 {
		t.items, t.peak = maps.Collect(maps.All(t.items)), len(t.items)
	}
}

// deaths is a heap.Interface with the entry that expires first on top.
type deaths []*entry

func (d *deaths) Len() int           { return len(*d) }
func (d *deaths) Less(i, j int) bool { return (*d)[i].expires < (*d)[j].expires }

func (d *deaths) Swap(i, j int) {
	all := *d
	all[i], all[j] = all[j], all[i]
	all[i].inDeaths, all[j].inDeaths = i, j
}

func (d *deaths) Push(item any) {
	e := item.(*entry)
	e.inDeaths = len(*d)
	*d = append(*d, e)
}

func (d *deaths) Pop() any {
	last := len(*d) - 1
	e := (*d)[last]
	if *d = slices.Delete(*d, last, last+1); cap(*d) > smallIndex && last < cap(*d)/4 {
		*d = append(deaths(nil), *d...)
	}
	return e
}
