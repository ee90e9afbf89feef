package capture

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// A clause is part of a rule. It loads the register, tests it, or acts.
type clause []expr.Any

const (
	register = unix.NFT_REG_1

	tcpSYN = 0x02
	tcpACK = 0x10

	dynsetDelete = 2 // NFT_DYNSET_OP_DELETE, which x/sys lacks
)

var (
	ipv4Destination  = header(expr.PayloadBaseNetworkHeader, 16, 4)
	ipv6Destination  = header(expr.PayloadBaseNetworkHeader, 24, 16)
	destinationPort  = header(expr.PayloadBaseTransportHeader, 2, 2)
	tcpFlags         = header(expr.PayloadBaseTransportHeader, 13, 1)
	beatPort         = header(expr.PayloadBaseTransportHeader, 8, 2)
	inputDeviceType  = meta(expr.MetaKeyIIFTYPE)
	outputDeviceType = meta(expr.MetaKeyOIFTYPE)

	isOpeningSYN      = slices.Concat(tcpFlags, mask(tcpSYN|tcpACK), equals([]byte{tcpSYN}))
	isLoopback        = equals(binary.NativeEndian.AppendUint16(nil, unix.ARPHRD_LOOPBACK))
	isToIPv6LinkLocal = slices.Concat(familyIs(unix.NFPROTO_IPV6), header(expr.PayloadBaseNetworkHeader, 24, 2), equals([]byte{0xfe, 0x80}))
	isToThisPod       = slices.Concat(
		clause{&expr.Fib{Register: register, FlagDADDR: true, ResultADDRTYPE: true}},
		equals(binary.NativeEndian.AppendUint32(nil, unix.RTN_LOCAL)))
	// hasListener holds for any socket: it is finding none that ends the rule.
	hasListener = clause{
		&expr.Socket{Key: expr.SocketKeyTransparent, Register: register},
		&expr.Cmp{Op: expr.CmpOpLte, Register: register, Data: []byte{1}},
	}

	// aliveKey is the constant 0, written as "dport & 0" so that `nft list ruleset` can print it.
	aliveKey   = slices.Concat(destinationPort, mask(0, 0))
	leaveAlone = clause{&expr.Verdict{Kind: expr.VerdictReturn}}
	refuse     = clause{&expr.Reject{Type: unix.NFT_REJECT_TCP_RST}}
)

func header(base expr.PayloadBase, offset, length uint32) clause {
	return clause{&expr.Payload{DestRegister: register, Base: base, Offset: offset, Len: length}}
}

func meta(key expr.MetaKey) clause {
	return clause{&expr.Meta{Key: key, Register: register}}
}

func mask(bits ...byte) clause {
	return clause{&expr.Bitwise{
		SourceRegister: register, DestRegister: register,
		Len: uint32(len(bits)), Mask: bits, Xor: make([]byte, len(bits)),
	}}
}

func equals(value []byte) clause {
	return clause{&expr.Cmp{Op: expr.CmpOpEq, Register: register, Data: value}}
}

func familyIs(family byte) clause {
	return slices.Concat(meta(expr.MetaKeyNFPROTO), equals([]byte{family}))
}

func protocolIs(protocol byte) clause {
	return slices.Concat(meta(expr.MetaKeyL4PROTO), equals([]byte{protocol}))
}

func groupIs(group uint32) clause {
	return slices.Concat(meta(expr.MetaKeySKGID), equals(binary.NativeEndian.AppendUint32(nil, group)))
}

func isIn(set *nftables.Set) clause {
	return clause{&expr.Lookup{SourceRegister: register, SetName: set.Name, SetID: set.ID}}
}

func isNotIn(set *nftables.Set) clause {
	return clause{&expr.Lookup{SourceRegister: register, SetName: set.Name, SetID: set.ID, Invert: true}}
}

func isBeat(group uint32, to netip.AddrPort) clause {
	return slices.Concat(protocolIs(unix.IPPROTO_UDP), groupIs(group),
		familyIs(unix.NFPROTO_IPV4), ipv4Destination, equals(to.Addr().AsSlice()), destinationPort, equals(portKey(to.Port())))
}

func removeFrom(set *nftables.Set) clause {
	return clause{&expr.Dynset{SrcRegKey: register, SetName: set.Name, SetID: set.ID, Operation: dynsetDelete}}
}

func refresh(set *nftables.Set) clause {
	return clause{&expr.Dynset{SrcRegKey: register, SetName: set.Name, SetID: set.ID, Operation: unix.NFT_DYNSET_OP_UPDATE}}
}

func redirectTo(port uint16) clause {
	return clause{&expr.Immediate{Register: register, Data: portKey(port)}, &expr.Redir{RegisterProtoMin: register}}
}
