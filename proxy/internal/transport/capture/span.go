package capture

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/google/nftables"
)

// A span is an inclusive range of big-endian keys: ports or addresses.
type span struct{ first, last []byte }

func portKey(port uint16) []byte { return binary.BigEndian.AppendUint16(nil, port) }

func networkSpan(network netip.Prefix) span {
	first := network.Masked().Addr().AsSlice()
	last := slices.Clone(first)
	for bit := network.Bits(); bit < len(last)*8; bit++ {
		last[bit/8] |= 0x80 >> (bit % 8)
	}
	return span{first, last}
}

// intervalElements writes spans as the kernel wants them: disjoint, each closed by the key after its last.
func intervalElements(spans []span) []nftables.SetElement {
	spans = slices.SortedFunc(slices.Values(spans), func(a, b span) int { return bytes.Compare(a.first, b.first) })
	var elements []nftables.SetElement
	for i := 0; i < len(spans); {
		elements = append(elements, nftables.SetElement{Key: spans[i].first})
		end := spans[i].first
		for ; i < len(spans) && bytes.Compare(spans[i].first, end) <= 0; i++ {
			next, exists := successor(spans[i].last)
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
