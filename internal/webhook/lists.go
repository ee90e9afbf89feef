package webhook

import (
	"fmt"
	"math"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// maxListEntries keeps the merged lists within what the capture container accepts.
const maxListEntries = 256

type portRange struct{ first, last int }

var spacedDash = regexp.MustCompile(`\s*[-–]\s*`)

// entries splits a list as people write one: by commas, semicolons or white space, perhaps as a JSON array.
func entries(text string) ([]string, error) {
	fields := strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`,;[]"'，`, r) })
	if len(fields) > maxListEntries {
		return nil, fmt.Errorf("it has %d entries; join them into at most %d ranges", len(fields), maxListEntries)
	}
	return fields, nil
}

func parsePorts(text string) (PortList, error) {
	fields, err := entries(spacedDash.ReplaceAllString(text, "-"))
	if err != nil {
		return nil, err
	}
	ranges := make(PortList, len(fields))
	for i, field := range fields {
		from, to, isRange := strings.Cut(field, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(from, 10, 16)
		last, lastErr := strconv.ParseUint(to, 10, 16)
		if firstErr != nil || lastErr != nil || first == 0 || first > last {
			return nil, fmt.Errorf(`%s is not a port from 1 to 65535 or a rising range; write a list such as "8443,9000-9100"`, quote(field))
		}
		ranges[i] = portRange{int(first), int(last)}
	}
	return ranges, nil
}

func parseCIDRs(text string) ([]netip.Prefix, error) {
	fields, err := entries(text)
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

// CapturedPorts returns those of spec.DefaultSkipPorts that a pod with these annotations does capture.
func CapturedPorts(annotations map[string]string) []uint16 {
	s, err := parseSettings(annotations)
	if err != nil {
		return nil
	}
	return slices.DeleteFunc(spec.DefaultSkipPorts(), s.skipsDefault)
}

// PortList is the ports of one annotation.
type PortList []portRange

// Has reports whether the list holds a port.
func (l PortList) Has(port uint16) bool {
	return slices.ContainsFunc(l, func(r portRange) bool { return r.first <= int(port) && int(port) <= r.last })
}

// SkipList returns the ports that a pod with these annotations skips besides the default list.
func SkipList(annotations map[string]string) PortList {
	s, err := parseSettings(annotations)
	if err != nil {
		return nil
	}
	return s.skipPorts
}

func (s settings) skipsDefault(port uint16) bool {
	return s.skipPorts.Has(port) || !s.capturePorts.Has(port)
}

// skippedPorts returns the default list, less capture-ports, plus skip-ports, as capture's flag takes it.
func (s settings) skippedPorts() string {
	var skipped [math.MaxUint16 + 2]bool
	for _, port := range spec.DefaultSkipPorts() {
		skipped[port] = s.skipsDefault(port)
	}
	for _, r := range s.skipPorts {
		for port := r.first; port <= r.last; port++ {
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
