package capture

import (
	"slices"

	"github.com/google/nftables"
	"golang.org/x/sys/unix"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// inboundSets is the state of inbound capture.
type inboundSets struct {
	// captured never changes. The sidecar's beats fill the others: serving lapses, and failOpen outlives the sidecar.
	captured, serving, failOpen *nftables.Set
}

func (t *table) addInbound(o options) error {
	// Removed and expired elements count towards the size until the kernel collects them.
	const size = 64 * spec.MaxInboundPorts
	fusebox := t.alive.Table
	t.inbound = inboundSets{
		captured: &nftables.Set{Table: fusebox, Name: "inbound_ports", KeyType: nftables.TypeInetService, Interval: true},
		serving:  &nftables.Set{Table: fusebox, Name: "serving", KeyType: nftables.TypeInetService, Dynamic: true, HasTimeout: true, Timeout: HeartbeatTimeout, Size: size},
		failOpen: &nftables.Set{Table: fusebox, Name: "unguarded", KeyType: nftables.TypeInetService, Dynamic: true, HasTimeout: true, Size: size},
	}
	sets := t.inbound
	for set, elements := range map[*nftables.Set][]nftables.SetElement{
		sets.captured: intervalElements(o.inboundPorts), sets.serving: nil, sets.failOpen: nil,
	} {
		if err := t.conn.AddSet(set, elements); err != nil {
			return err
		}
	}
	t.acceptInboundBeatsFrom(o.group)
	opensCapturedPort := slices.Concat(protocolIs(unix.IPPROTO_TCP), isOpeningSYN, destinationPort, isIn(sets.captured))

	in := t.conn.AddChain(&nftables.Chain{
		Table: fusebox, Name: "in", Type: nftables.ChainTypeNAT,
		Hooknum: nftables.ChainHookPrerouting, Priority: nftables.ChainPriorityNATDest,
	})
	t.addRule(in, protocolIs(unix.IPPROTO_TCP), destinationPort, isIn(sets.failOpen), destinationPort, isNotIn(sets.serving), leaveAlone)
	// The sidecar could not dial such an address, since it is not told the interface.
	t.addRule(in, isToIPv6LinkLocal, leaveAlone)
	// With no listener the connection is left to be refused, so that a probe which only connects still finds the application dead.
	t.addRule(in, opensCapturedPort, isToThisPod, hasListener, redirectTo(spec.InboundPort))

	// Whatever arrives here under its own port was not redirected. The application may have begun to listen since it was looked for.
	guard := t.conn.AddChain(&nftables.Chain{
		Table: fusebox, Name: "guard", Type: nftables.ChainTypeFilter,
		Hooknum: nftables.ChainHookInput, Priority: nftables.ChainPriorityFilter,
	})
	t.addRule(guard, inputDeviceType, isLoopback, leaveAlone)
	t.addRule(guard, opensCapturedPort, destinationPort, isNotIn(sets.failOpen), refuse)
	return nil
}

func (t *table) acceptInboundBeatsFrom(group uint32) {
	sets := t.inbound
	t.addRule(t.beat, isBeat(group, failClosedAddress), beatPort, refresh(sets.serving), beatPort, removeFrom(sets.failOpen))
	t.addRule(t.beat, isBeat(group, failOpenAddress), beatPort, refresh(sets.serving), beatPort, refresh(sets.failOpen))
}
