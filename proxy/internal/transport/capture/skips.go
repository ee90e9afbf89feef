package capture

import (
	"bytes"
	"flag"
	"net/netip"
	"slices"
)

var linkLocal = []netip.Prefix{netip.MustParsePrefix("169.254.0.0/16"), netip.MustParsePrefix("fe80::/10")}

// Skips is the destinations to which no policy applies. Link-local addresses are always among them.
type Skips struct {
	ports    []keyRange
	networks []netip.Prefix
}

// AddFlags has --skip-ports and --skip-cidrs fill s.
func (s *Skips) AddFlags(flags *flag.FlagSet) {
	flags.Func("skip-ports", "destination `ports` to leave alone, such as 22,8000-8100", func(text string) (err error) {
		s.ports, err = parseList(text, parsePortRange)
		return err
	})
	flags.Func("skip-cidrs", "destination `networks` to leave alone, such as 10.0.0.0/8,fd00::/8", func(text string) (err error) {
		s.networks, err = parseList(text, netip.ParsePrefix)
		return err
	})
}

// Empty reports whether neither flag named anything.
func (s Skips) Empty() bool { return len(s.ports)+len(s.networks) == 0 }

// Has reports whether a destination is skipped.
func (s Skips) Has(to netip.AddrPort) bool {
	port := portKey(to.Port())
	hasPort := func(r keyRange) bool { return bytes.Compare(r.first, port) <= 0 && bytes.Compare(port, r.last) <= 0 }
	hasAddress := func(network netip.Prefix) bool { return network.Contains(to.Addr().WithZone("")) }
	return slices.ContainsFunc(s.ports, hasPort) || slices.ContainsFunc(s.networks, hasAddress) || slices.ContainsFunc(linkLocal, hasAddress)
}
