package cache

import (
	"maps"
	"slices"
)

// Below this size a map or a heap is not worth shrinking.
const minShrinkSize = 64

// shrinkingMap is a map that gives memory back. A plain one in each shard would stay as large as it ever was.
type shrinkingMap[K comparable, V any] struct {
	items map[K]V
	peak  int
}

func (m *shrinkingMap[K, V]) get(key K) V { return m.items[key] }

func (m *shrinkingMap[K, V]) set(key K, value V) {
	if m.items == nil {
		m.items = map[K]V{}
	}
	m.items[key] = value
	m.peak = max(m.peak, len(m.items))
}

func (m *shrinkingMap[K, V]) delete(key K) {
	delete(m.items, key)
	if m.peak > minShrinkSize && len(m.items) < m.peak/4 {
		m.items, m.peak = maps.Collect(maps.All(m.items)), len(m.items)
	}
}

// expiryHeap is a heap.Interface with the entry that expires first on top.
type expiryHeap []*entry

func (h *expiryHeap) Len() int           { return len(*h) }
func (h *expiryHeap) Less(i, j int) bool { return (*h)[i].expires < (*h)[j].expires }

func (h *expiryHeap) Swap(i, j int) {
	all := *h
	all[i], all[j] = all[j], all[i]
	all[i].heapIndex, all[j].heapIndex = i, j
}

func (h *expiryHeap) Push(item any) {
	e := item.(*entry)
	e.heapIndex = len(*h)
	*h = append(*h, e)
}

func (h *expiryHeap) Pop() any {
	last := len(*h) - 1
	e := (*h)[last]
	if *h = slices.Delete(*h, last, last+1); cap(*h) > minShrinkSize && last < cap(*h)/4 {
		*h = append(expiryHeap(nil), *h...)
	}
	return e
}
