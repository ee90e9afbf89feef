package capture

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// Beside a mesh a call goes from the application to the sidecar, and from there to the mesh's proxy. The mesh would redirect the
// sidecar's dial, and capture the proxy's, without end. So the proxy is exempt, from when the sidecar's own dial is first seen to
// be redirected to it. Until then its user may be the application's.

// A mesh is a proxy in the pod that takes every connection, at its default ports and user.
type mesh struct {
	outboundPort, inboundPort uint16
	user                      uint32
}

// meshes is Istio's sidecar and Linkerd.
var meshes = [...]mesh{{15001, 15006, 1337}, {4140, 4143, 2102}}

const (
	// Istio's ambient proxy runs outside the pod, and marks the sockets that it opens inside.
	ambientMark, ambientMarkMask = 0x539, 0xfff
	// foreignTimeout is how long a port is left alone after an unknown redirect took the sidecar's dial to it.
	foreignTimeout = 10 * time.Minute
)

// addMeshExemptions must come before the rules that redirect.
func (t *table) addMeshExemptions(opening *nftables.Chain, group uint32) {
	native := func(n uint32) []byte { return binary.NativeEndian.AppendUint32(nil, n) }
	users := t.addDynamicSet("mesh_users", 0, nftables.TypeUID)
	ports := t.addDynamicSet("foreign_ports", foreignTimeout, nftables.TypeInetService)
	t.foreign = t.addDynamicSet("foreign", foreignTimeout, nftables.TypeInetService)

	t.addRule(opening, meta(expr.MetaKeyMARK), mask(native(ambientMarkMask)...), equals(native(ambientMark)), leaveAlone)
	t.addRule(opening, meta(expr.MetaKeySKUID), isIn(users), leaveAlone)
	t.addRule(opening, protocolIs(unix.IPPROTO_TCP), destinationPort, isIn(ports), leaveAlone)

	dials := t.addBaseChain("dials", nftables.ChainTypeFilter, nftables.ChainHookOutput, afterNAT)
	redirected, local := t.addChain("redirected"), t.addChain("redirected_here")
	t.addRule(dials, protocolIs(unix.IPPROTO_TCP), isOpeningSYN, groupIs(group), wasRedirected, goTo(redirected))
	for _, f := range []family{ipv4, ipv6} {
		t.addRule(redirected, familyIs(f.protocol), key(f.addressAt(f.destination)), equals(f.loopback), goTo(local))
	}
	for _, m := range meshes {
		user := clause{&expr.Immediate{Register: register, Data: native(m.user)}}
		t.addRule(local, protocolIs(unix.IPPROTO_TCP), destinationPort, equals(portKey(m.outboundPort)), user, refresh(users), leaveAlone)
	}
	// Nothing says which connections are an unknown proxy's own, so none to that port is captured.
	t.addRule(local, slices.Concat(protocolIs(unix.IPPROTO_TCP), dialledPort, refresh(ports), flagKey, refresh(t.foreign)))
}
