package forward

import (
	"context"
	"errors"
	"net"
	"net/netip"
)

// SystemResolver finds names as the pod's own programs do.
func SystemResolver() Resolver {
	return confirming{usual: net.DefaultResolver, strict: &net.Resolver{StrictErrors: true}}
}

// confirming says that a name does not exist only if every query for it was answered. Go's resolver reports only
// the last, so that an outage of the cluster's DNS looks like a deleted name once the search path has run out.
// strict cannot go first, because one broken search domain would then fail names that a later one has.
type confirming struct{ usual, strict Resolver }

func (c confirming) LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error) {
	found, err := c.usual.LookupNetIP(ctx, network, host)
	for _, family := range []string{"ip4", "ip6"} { // Together, one's answer would hide the other's failure.
		if notFound(err) {
			found, err = c.strict.LookupNetIP(ctx, family, host)
		}
	}
	return found, err
}

func notFound(err error) bool {
	failure, _ := errors.AsType[*net.DNSError](err)
	return failure != nil && failure.IsNotFound
}
