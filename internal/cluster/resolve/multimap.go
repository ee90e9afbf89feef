package resolve

// MultiMap is a set of values for each key. The zero value is ready, and a key is deleted with its last value.
type MultiMap[K, V comparable] map[K]map[V]struct{}

// Add puts a value in the key's set.
func (m *MultiMap[K, V]) Add(key K, value V) {
	if *m == nil {
		*m = MultiMap[K, V]{}
	}
	if (*m)[key] == nil {
		(*m)[key] = map[V]struct{}{}
	}
	(*m)[key][value] = struct{}{}
}

// Remove takes a value out of the key's set, if it is there.
func (m *MultiMap[K, V]) Remove(key K, value V) {
	delete((*m)[key], value)
	if len((*m)[key]) == 0 {
		delete(*m, key)
	}
}
