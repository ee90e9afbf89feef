package capture

import (
	"encoding/binary"
	"encoding/hex"
	"net/netip"
	"os"
	"slices"
	"strings"
)

// NodeAddresses returns the addresses from which the kubelet's probes may come: the node's own, from FUSEBOX_NODE_IPS,
// and the pod's gateways, which are the node as many network plugins show it.
func NodeAddresses() []netip.Addr {
	var addresses []netip.Addr
	for text := range strings.SplitSeq(os.Getenv("FUSEBOX_NODE_IPS"), ",") {
		address, _ := netip.ParseAddr(text)
		addresses = append(addresses, address.Unmap())
	}
	for _, gateway := range hexColumn("/proc/net/route", 2) {
		if len(gateway) == 4 { // It is printed as a number in this machine's byte order.
			addresses = append(addresses, netip.AddrFrom4([4]byte(binary.NativeEndian.AppendUint32(nil, binary.BigEndian.Uint32(gateway)))))
		}
	}
	for _, gateway := range hexColumn("/proc/net/ipv6_route", 4) {
		address, _ := netip.AddrFromSlice(gateway)
		addresses = append(addresses, address)
	}
	addresses = slices.DeleteFunc(addresses, func(a netip.Addr) bool { return !a.IsValid() || a.IsUnspecified() })
	slices.SortFunc(addresses, netip.Addr.Compare)
	return slices.Compact(addresses)
}

// hexColumn returns one column of a kernel table, less its heading. A kernel without the address family has no such file.
func hexColumn(file string, column int) (values [][]byte) {
	table, _ := os.ReadFile(file)
	for line := range strings.Lines(string(table)) {
		if fields := strings.Fields(line); len(fields) > column {
			if value, err := hex.DecodeString(fields[column]); err == nil {
				values = append(values, value)
			}
		}
	}
	return values
}
