package capture

import (
	"slices"
	"time"

	"github.com/google/nftables"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// netlinkTimeout exists because a kernel without nf_tables answers a batch once, while the library
// waits for one answer to each message.
const netlinkTimeout = 10 * time.Second

// A table is Fusebox's nftables table in this network namespace.
type table struct {
	conn    *nftables.Conn
	alive   *nftables.Set
	beat    *nftables.Chain
	inbound inboundSets
}

// install replaces the table in one transaction, so no packet meets half of it.
func install(o options) (*table, error) {
	conn, err := nftables.New(nftables.WithSockOptions(func(c *netlink.Conn) error {
		return c.SetDeadline(time.Now().Add(netlinkTimeout))
	}))
	if err != nil {
		return nil, err
	}
	fusebox := &nftables.Table{Name: "fusebox", Family: nftables.TableFamilyINet}
	conn.AddTable(fusebox) // deleting a table that is not there would fail the transaction
	conn.DelTable(fusebox)
	conn.AddTable(fusebox)

	t := &table{
		conn: conn,
		// Expired elements count towards the size until the kernel collects them.
		alive: &nftables.Set{
			Table: fusebox, Name: "alive", KeyType: nftables.TypeInetService,
			Dynamic: true, HasTimeout: true, Timeout: HeartbeatTimeout, Size: 64,
		},
		beat: conn.AddChain(&nftables.Chain{
			Table: fusebox, Name: "beat", Type: nftables.ChainTypeFilter,
			Hooknum: nftables.ChainHookOutput, Priority: nftables.ChainPriorityFilter,
		}),
	}
	if err := conn.AddSet(t.alive, nil); err != nil {
		return nil, err
	}
	t.acceptBeatsFrom(o.group)
	if err := t.addRedirect(o); err != nil {
		return nil, err
	}
	if len(o.inboundPorts) > 0 {
		if err := t.addInbound(o); err != nil {
			return nil, err
		}
	}
	return t, conn.Flush()
}

// acceptBeatsFrom counts only the exempt group's beats: a sidecar running as any other group
// would have its own connections redirected to itself.
func (t *table) acceptBeatsFrom(group uint32) {
	t.addRule(t.beat, isBeat(group, heartbeatAddress), aliveKey, refresh(t.alive))
}

func (t *table) addRedirect(o options) error {
	out := t.conn.AddChain(&nftables.Chain{
		Table: t.alive.Table, Name: "out", Type: nftables.ChainTypeNAT,
		Hooknum: nftables.ChainHookOutput, Priority: nftables.ChainPriorityNATDest,
	})
	t.addRule(out, groupIs(o.group), leaveAlone)
	// Every local address is routed over loopback. "fib" says the same, but some kernels lack it.
	t.addRule(out, outputDeviceType, isLoopback, leaveAlone)

	var ipv4, ipv6 []keyRange
	for _, network := range slices.Concat(linkLocal, o.skips.networks) {
		if network.Addr().Is4() {
			ipv4 = append(ipv4, networkRange(network))
		} else {
			ipv6 = append(ipv6, networkRange(network))
		}
	}
	for _, skip := range []struct {
		name    string
		keyType nftables.SetDatatype
		ranges  []keyRange
		key     clause
	}{
		{"skip_ipv4", nftables.TypeIPAddr, ipv4, slices.Concat(familyIs(unix.NFPROTO_IPV4), ipv4Destination)},
		{"skip_ipv6", nftables.TypeIP6Addr, ipv6, slices.Concat(familyIs(unix.NFPROTO_IPV6), ipv6Destination)},
		{"skip_ports", nftables.TypeInetService, o.skips.ports, slices.Concat(protocolIs(unix.IPPROTO_TCP), destinationPort)},
	} {
		set := &nftables.Set{Table: out.Table, Name: skip.name, KeyType: skip.keyType, Interval: true}
		if err := t.conn.AddSet(set, intervalElements(skip.ranges)); err != nil {
			return err
		}
		t.addRule(out, skip.key, isIn(set), leaveAlone)
	}

	// Connection tracking starts with this table, so the next packet of a connection that is
	// already open looks new. Redirecting that packet would reset the connection.
	t.addRule(out, protocolIs(unix.IPPROTO_TCP), isOpeningSYN, aliveKey, isIn(t.alive), redirectTo(spec.OutboundPort))
	return nil
}

func (t *table) addRule(chain *nftables.Chain, clauses ...clause) {
	t.conn.AddRule(&nftables.Rule{Table: chain.Table, Chain: chain, Exprs: slices.Concat(clauses...)})
}

// live reports whether connections are being redirected now.
func (t *table) live() (bool, error) {
	elements, err := t.conn.GetSetElements(t.alive)
	return len(elements) > 0, err
}
