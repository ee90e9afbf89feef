package capture

import (
	"cmp"
	"fmt"
	"net/netip"
	"os"
	"slices"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// Past these bounds a scan counts too few connections, never too many.
const (
	maxScannedSockets = spec.MaxDirectConnections
	maxScannedServers = 2 * spec.MaxSubscriptions
	maxOwnAddresses   = 16
)

// Scanner finds the pod's outbound connections that do not pass through the sidecar. One goroutine uses it.
//
// The application's socket looks the same whether or not it was redirected, so a direct one is one for which the sidecar
// has accepted no counterpart. Sockets come and go during a scan, so only what two scans in a row find is counted.
type Scanner struct {
	skips Skips
	yield func()
	user  uint32

	buffer  []byte
	servers map[netip.AddrPort]*scannedServer
	// unpaired holds, in order, the inodes of the sockets that had no counterpart in the last scan.
	unpaired []uint32
	// served holds the ports of inbound connections, which can outlive their listener. wasServed is the last scan's.
	served, wasServed portSet

	// The rest is for one scan.
	ends         []end
	ownAddresses []netip.Addr
	meshes       [len(meshes)][2]meshListener
}

type meshListener struct {
	found bool
	user  uint32
}

type portSet [1 << 16 / 8]byte

func (s *portSet) add(port uint16)      { s[port/8] |= 1 << (port % 8) }
func (s *portSet) has(port uint16) bool { return s[port/8]&(1<<(port%8)) != 0 }

// scannedServer is an address to which some socket is connected.
type scannedServer struct {
	// order tells it from the other servers of this scan. It is 0 if the scan has not met it.
	order int
	// called says that the application has a socket to it with no counterpart.
	called bool
	// These count this scan's unpaired sockets: the application's that have lasted, and the sidecar's, lasting and in all.
	dialled, lastingAccepted, accepted int

	lastAccepted, lastLikely, lastCertain int
	steady                                int
}

func (to *scannedServer) addUnpaired(e end, lasted bool) {
	switch {
	case e.accepted && lasted:
		to.accepted++
		to.lastingAccepted++
	case e.accepted:
		to.accepted++
	case lasted:
		to.dialled++
		to.called = true
	case e.otherUser:
		to.called = true
	}
}

// settle moves the steady count only as far as two scans in a row demand. A connection whose port was changed can open or
// close between the reading of its two sockets, and so look direct. A rise must therefore be more than all of those could explain.
func (to *scannedServer) settle() {
	likely := max(to.dialled-to.lastingAccepted, 0)
	turnover := to.accepted + to.lastAccepted - 2*to.lastingAccepted
	certain := likely - turnover
	to.steady = min(max(to.steady, min(certain, to.lastCertain)), max(likely, to.lastLikely))
	to.lastAccepted, to.lastLikely, to.lastCertain = to.accepted, likely, certain
}

// end is a socket that dialled a server, or one that the sidecar accepted in a server's place.
type end struct {
	// server is nil for the sidecar's own dial, and until an accepted socket has been asked.
	server     *scannedServer
	inode      uint32
	clientPort uint16
	accepted   bool
	// otherUser says that it cannot be the sidecar's.
	otherUser bool
}

// NewScanner returns a scanner that leaves out skips. A scan calls yield often, so that it holds up no call.
func NewScanner(skips Skips, yield func()) *Scanner {
	return &Scanner{skips: skips, yield: yield, user: uint32(os.Geteuid()), buffer: make([]byte, 8<<10), servers: map[netip.AddrPort]*scannedServer{}}
}

// Scan visits each address that is called directly, with its number of lasting connections, which may be 0.
// That number follows a change only once a second scan has borne it out.
func (s *Scanner) Scan(visit func(address netip.AddrPort, connections int)) error {
	defer s.endScan()
	s.wasServed, s.served = s.served, portSet{}
	if err := eachSocket(s.buffer, s.addSocket, s.yield); err != nil {
		return fmt.Errorf("list the pod's sockets with sock_diag: %w", err)
	}
	slices.SortFunc(s.ends, func(a, b end) int { return cmp.Compare(a.inode, b.inode) })
	if err := eachOwnSocket(s.buffer, s.claimSocket, s.yield); err != nil {
		return err
	}
	s.countUnpaired()
	for address, to := range s.servers {
		to.settle()
		if (to.called || to.steady > 0) && !slices.Contains(s.ownAddresses, address.Addr()) {
			visit(address, to.steady)
		}
	}
	return nil
}

func (s *Scanner) addSocket(socket tcpSocket) {
	port := socket.local.Port()
	switch {
	case socket.listening:
		s.addListener(port, socket.user)
	case port == spec.OutboundPort && socket.local.Addr().IsLoopback():
		// These have room beyond the bound, since each one that is left out makes a connection look direct.
		if len(s.ends) < 2*maxScannedSockets {
			s.ends = append(s.ends, end{inode: socket.inode, clientPort: socket.remote.Port(), accepted: true})
		}
	case s.served.has(port) || s.wasServed.has(port):
		s.served.add(port)
		if ip := socket.local.Addr(); len(s.ownAddresses) < maxOwnAddresses && !slices.Contains(s.ownAddresses, ip) {
			s.ownAddresses = append(s.ownAddresses, ip)
		}
	case socket.remote.Addr().IsLoopback(), socket.inode == 0, s.isMesh(socket.user), len(s.ends) >= maxScannedSockets:
	default:
		if to := s.serverAt(socket.remote); to != nil {
			s.ends = append(s.ends, end{server: to, inode: socket.inode, clientPort: port, otherUser: socket.user != s.user})
		}
	}
}

func (s *Scanner) addListener(port uint16, user uint32) {
	s.served.add(port)
	// The user who listens on both ports is the mesh, whose connections only carry on the application's or the sidecar's.
	for mesh, m := range meshes {
		if i := slices.Index([]uint16{m.outboundPort, m.inboundPort}, port); i >= 0 {
			s.meshes[mesh][i] = meshListener{found: true, user: user}
		}
	}
}

func (s *Scanner) isMesh(user uint32) bool {
	owned := meshListener{found: true, user: user}
	return slices.Contains(s.meshes[:], [2]meshListener{owned, owned})
}

// serverAt returns nil for an address that is skipped, or is past the bound.
func (s *Scanner) serverAt(address netip.AddrPort) *scannedServer {
	to := s.servers[address]
	if to == nil {
		if len(s.servers) >= maxScannedServers || s.skips.Has(address) {
			return nil
		}
		to = new(scannedServer)
		s.servers[address] = to
	}
	if to.order == 0 {
		to.order = len(s.ends) + 1
	}
	return to
}

// claimSocket goes by the inode, because the application may run as the sidecar's user.
func (s *Scanner) claimSocket(fd int, inode uint32) {
	i, found := slices.BinarySearchFunc(s.ends, inode, func(e end, inode uint32) int { return cmp.Compare(e.inode, inode) })
	if !found {
		return
	}
	own := &s.ends[i]
	own.server = nil
	if own.accepted {
		dialled, err := originalIPv4(fd)
		if err != nil {
			dialled, _ = originalIPv6(fd)
		}
		own.server = s.servers[dialled]
	}
}

// countUnpaired pairs sockets by server and client port. The redirect changes that port where two connections
// would share one, and then leaves two unpaired sockets, which cancel out.
func (s *Scanner) countUnpaired() {
	ends := slices.DeleteFunc(s.ends, func(e end) bool { return e.server == nil || e.server.order == 0 })
	slices.SortFunc(ends, func(a, b end) int {
		return cmp.Or(cmp.Compare(a.server.order, b.server.order), cmp.Compare(a.clientPort, b.clientPort))
	})
	unpaired := make([]uint32, 0, len(ends))
	for ; len(ends) > 0; ends = ends[1:] {
		e := ends[0]
		if len(ends) > 1 && ends[1].server == e.server && ends[1].clientPort == e.clientPort && ends[1].accepted != e.accepted {
			ends = ends[1:]
			continue
		}
		unpaired = append(unpaired, e.inode)
		_, lasted := slices.BinarySearch(s.unpaired, e.inode)
		e.server.addUnpaired(e, lasted)
	}
	slices.Sort(unpaired)
	s.unpaired = unpaired
}

func (s *Scanner) endScan() {
	for address, to := range s.servers {
		if to.order == 0 && to.steady == 0 {
			delete(s.servers, address)
		}
		to.order, to.called, to.dialled, to.lastingAccepted, to.accepted = 0, false, 0, 0, 0
	}
	if clear(s.ends); len(s.ends) < cap(s.ends)/4 {
		s.ends = nil // A burst is over.
	}
	s.ends, s.ownAddresses, s.meshes = s.ends[:0], s.ownAddresses[:0], [len(meshes)][2]meshListener{}
}
