package webhook

import (
	"fmt"
	"math"
	"net/netip"
	"strconv"
	"strings"

	"github.com/fusebox-operator/fusebox/internal/injection"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

func parseCIDRs(text string) ([]netip.Prefix, error) {
	fields, err := injection.SplitList(text)
	if err != nil {
		return nil, err
	}
	networks := make([]netip.Prefix, len(fields))
	for i, field := range fields {
		network, err := netip.ParsePrefix(field)
		if address, notAddress := netip.ParseAddr(field); notAddress == nil {
			network, err = address.Prefix(address.BitLen())
		}
		if err != nil {
			return nil, fmt.Errorf(`%s is not a network or an IP address; write a list such as "10.0.0.0/8,fd00::/8"`, quote(field))
		}
		// On the wire, a connection to ::ffff:10.0.0.1 is IPv4.
		if network = network.Masked(); network.Addr().Is4In6() {
			network = netip.PrefixFrom(network.Addr().Unmap(), network.Bits()-96)
		}
		networks[i] = network
	}
	return networks, nil
}

// capturedPorts returns the ports that the pod took off the default list, as the sidecar's flag takes them.
func (s settings) capturedPorts() string {
	var list []string
	for _, port := range spec.DefaultSkipPorts() {
		if s.capturePorts.Has(port) && !s.skipPorts.Has(port) {
			list = append(list, strconv.Itoa(int(port)))
		}
	}
	return strings.Join(list, ",")
}

// skipFlags returns the flags for what the pod skips, counting those of byDefault that are not in capture-ports.
func (s settings) skipFlags(byDefault []uint16) []string {
	flags := []string{"--skip-ports=" + s.skippedPorts(byDefault)}
	if len(s.skipCIDRs) > 0 {
		flags = append(flags, "--skip-cidrs="+s.skippedCIDRs())
	}
	return flags
}

func (s settings) skippedPorts(byDefault []uint16) string {
	var skipped [math.MaxUint16 + 2]bool
	for _, port := range byDefault {
		skipped[port] = !s.capturePorts.Has(port)
	}
	for _, r := range s.skipPorts {
		for port := r.First; port <= r.Last; port++ {
			skipped[port] = true
		}
	}

	var list []string
	for port := 1; port <= math.MaxUint16; port++ {
		if !skipped[port] {
			continue
		}
		entry := strconv.Itoa(port)
		if skipped[port+1] {
			for skipped[port+1] {
				port++
			}
			entry += "-" + strconv.Itoa(port)
		}
		list = append(list, entry)
	}
	return strings.Join(list, ",")
}

func (s settings) skippedCIDRs() string {
	list := make([]string, len(s.skipCIDRs))
	for i, network := range s.skipCIDRs {
		list[i] = network.String()
	}
	return strings.Join(list, ",")
}
