package capture

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/google/nftables"
)

// A keyRange is an inclusive range of big-endian keys: ports or addresses.
type keyRange struct{ first, last []byte }

func portKey(port uint16) []byte { return binary.BigEndian.AppendUint16(nil, port) }

func networkRange(network netip.Prefix) keyRange {
	first := network.Masked().Addr().AsSlice()
	last := slices.Clone(first)
	for bit := network.Bits(); bit < len(last)*8; bit++ {
		last[bit/8] |= 0x80 >> (bit % 8)
	}
	return keyRange{first, last}
}

// intervalElements writes ranges as the kernel wants them: disjoint, each closed by the key after its last.
func intervalElements(ranges []keyRange) []nftables.SetElement {
	ranges = slices.SortedFunc(slices.Values(ranges), func(a, b keyRange) int { return bytes.Compare(a.first, b.first) })
	var elements []nftables.SetElement
	for i := 0; i < len(ranges); {
		elements = append(elements, nftables.SetElement{Key: ranges[i].first})
		end := ranges[i].first
		for ; i < len(ranges) && bytes.Compare(ranges[i].first, end) <= 0; i++ {
			next, exists := successor(ranges[i].last)
			if !exists {
				return elements // an interval left open runs to the highest key
			}
			if bytes.Compare(next, end) > 0 {
				end = next
			}
		}
		elements = append(elements, nftables.SetElement{Key: end, IntervalEnd: true})
	}
	return elements
}

func successor(key []byte) (next []byte, exists bool) {
	next = slices.Clone(key)
	for i := range slices.Backward(next) {
		if next[i]++; next[i] != 0 {
			return next, true
		}
	}
	return nil, false
}
