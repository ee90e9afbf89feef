package capture

import (
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/nftables"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const (
	refused = "refused"
	// The application listens on 80 and 81, and not on 82.
	inboundPorts = "--inbound-ports=80,82"
)

var podPort80 = []string{"192.0.2.1:80", "[2001:db8::1]:80"}

// server is a pod that captures inbound ports, seen from the far end of its link.
type server struct {
	*testing.T
	far
	table *table
}

func buildServer(t *testing.T, has families) server {
	t.Helper()
	s := server{T: t, far: buildPod(t, has)}
	must(t, serve(t, ":81", named("local")))
	s.table = installWith(t, ownGroup, inboundPorts)
	return s
}

func (s server) startSidecar() { must(s.T, serve(s.T, ":14141", sidecarGreeting)) }

func (s server) whoAnswers(address string) (who string) {
	must(s.T, s.run(func() { who = whoAnswers(address) }))
	if strings.HasSuffix(who, "connect: connection refused") {
		return refused
	}
	return strings.TrimSuffix(who, " for "+address)
}

func (s server) expect(want string, addresses ...string) {
	s.Helper()
	for _, address := range addresses {
		if got := s.whoAnswers(address); got != want {
			s.Errorf("%s is answered by %q, want %q", address, got, want)
		}
	}
}

func (s server) await(what string, holds func() bool) {
	s.Helper()
	for deadline := time.Now().Add(waitTimeout); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatalf("it never happened that %s", what)
		}
	}
}

func (s server) awaitSize(set *nftables.Set, size int) {
	s.Helper()
	s.await(set.Name+" had its size", func() bool {
		elements, err := s.table.conn.GetSetElements(set)
		return err == nil && len(elements) == size
	})
}

func (s server) startBeating(mode InboundMode) (stop func()) {
	control := newControl(s.T)
	return repeatedly(s.T, func() {
		control.InboundHeartbeat(80, mode)
		control.InboundHeartbeat(82, mode)
	})
}

// beatUntilHeard leaves the table as a sidecar does that has since died.
func (s server) beatUntilHeard(mode InboundMode) {
	s.Helper()
	stop := s.startBeating(mode)
	s.awaitSize(s.table.inbound.serving, 2)
	stop()
	s.awaitSize(s.table.inbound.serving, 0)
}

func TestInboundIsRedirectedInEachFamily(t *testing.T) {
	for name, has := range map[string]families{"dual_stack": dualStack, "IPv6_only": {ipv6: true}, "IPv6_disabled": {ipv4: true}} {
		t.Run(name, func(t *testing.T) {
			if !isolated(t) {
				return
			}
			s := buildServer(t, has)
			s.startSidecar()
			s.expect("sidecar", has.pick(podPort80[:1], podPort80[1:])...)
			s.expect("local", has.pick([]string{"192.0.2.1:81"}, []string{"[2001:db8::1]:81"})...)
			s.expect(ErrNotRedirected.Error(), has.pick([]string{"192.0.2.1:14141"}, []string{"[2001:db8::1]:14141"})...)
			// This is how the sidecar reaches the application.
			expectAnswers(t, "local", has.pick(podPort80[:1], podPort80[1:])...)
		})
	}
}

func TestOnlyPortsWithNoAccessListFailOpen(t *testing.T) {
	if !isolated(t) {
		return
	}
	s := buildServer(t, dualStack)
	s.expect(refused, podPort80...) // No rules have come.
	for range 2 {
		s.beatUntilHeard(FailOpen)
		s.expect("local", podPort80...)
		s.expect("local", "[fe80::1%far]:80")
		s.beatUntilHeard(FailClosed)
		s.expect(refused, podPort80...)
		s.expect(refused, "[fe80::1%far]:80")
	}
	s.startSidecar() // One that is too busy to beat still takes what is guarded.
	s.expect("sidecar", podPort80...)
	if live, err := s.table.live(); live || err != nil {
		t.Errorf("inbound beats made the outbound redirect live: %t, %v", live, err)
	}
}

func TestAFailOpenPortIsRedirectedWhileTheSidecarBeats(t *testing.T) {
	if !isolated(t) {
		return
	}
	s := buildServer(t, dualStack)
	s.startSidecar()
	s.beatUntilHeard(FailOpen)
	s.expect("local", podPort80...)
	defer s.startBeating(FailOpen)()
	for _, address := range podPort80 {
		s.await("the sidecar took "+address, func() bool { return s.whoAnswers(address) == "sidecar" })
	}
	s.expect(refused, "192.0.2.1:82", "[2001:db8::1]:82")
}

func TestBeatsOfAnotherGroupOpenNothing(t *testing.T) {
	if !isolated(t) {
		return
	}
	s := buildServer(t, families{ipv4: true})
	installWith(t, otherGroup, inboundPorts)
	newControl(t).InboundHeartbeat(80, FailOpen)
	s.expect(refused, podPort80[0])
}

func TestAPortWithNoListenerRefuses(t *testing.T) {
	if !isolated(t) {
		return
	}
	s := buildServer(t, dualStack)
	s.startSidecar()
	v4, v6 := "192.0.2.1:82", "[2001:db8::1]:82"
	for address, want := range map[string][2]string{
		"127.0.0.1:82": {refused, refused}, v4: {"sidecar", refused}, v6: {refused, "sidecar"}, ":82": {"sidecar", "sidecar"},
	} {
		listener, err := net.Listen("tcp", address)
		must(t, err)
		s.expect(want[0], v4)
		s.expect(want[1], v6)
		must(t, listener.Close())
		s.expect(refused, v4, v6)
	}
}

func TestNoConnectionSlipsPastAsTheApplicationStarts(t *testing.T) {
	if !isolated(t) {
		return
	}
	s := buildServer(t, families{ipv4: true})
	s.startSidecar()
	var over atomic.Bool
	var starting sync.WaitGroup
	starting.Go(func() {
		for !over.Load() {
			if listener, err := net.Listen("tcp", ":82"); err == nil {
				_ = listener.(*net.TCPListener).SetDeadline(time.Now().Add(100 * time.Microsecond))
				if conn, err := listener.Accept(); err == nil {
					t.Errorf("the application was reached from %s", conn.RemoteAddr())
					_ = conn.Close()
				}
				_ = listener.Close()
			}
			time.Sleep(100 * time.Microsecond)
		}
	})
	seen := map[string]int{}
	s.await("both answers were common", func() bool {
		for range 200 {
			seen[s.whoAnswers("192.0.2.1:82")]++
		}
		return seen[refused] >= 100 && seen["sidecar"] >= 100
	})
	over.Store(true)
	starting.Wait()
	if len(seen) != 2 {
		t.Errorf("the answers were %v", seen)
	}
}

func TestRunStopsAPodWhoseInboundPortsCannotBeGuarded(t *testing.T) {
	if !isolated(t) {
		return
	}
	var message string
	err := onThread(func() (err error) {
		var none [2]unix.CapUserData
		if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]); err != nil {
			return err
		}
		message, err = runCapture(t, otherGroup, inboundPorts)
		return err
	})
	if err == nil || err.Error() != message || !strings.Contains(message, "not started") || !strings.Contains(message, "remove fusebox.dev/inbound-ports") {
		t.Fatalf("Run gave %q, %v", message, err)
	}
}

func TestNodeAddresses(t *testing.T) {
	if !isolated(t) {
		return
	}
	buildPod(t, dualStack)
	link, err := netlink.LinkByName("eth0")
	must(t, err)
	must(t, errors.Join(
		netlink.RouteAdd(&netlink.Route{LinkIndex: link.Attrs().Index, Gw: net.ParseIP("192.0.2.2")}),
		netlink.RouteAdd(&netlink.Route{LinkIndex: link.Attrs().Index, Gw: net.ParseIP("2001:db8::2")})))
	t.Setenv("FUSEBOX_NODE_IPS", "198.51.100.7,192.0.2.2,2001:db8:9::7")
	var want []netip.Addr
	for _, text := range []string{"192.0.2.2", "198.51.100.7", "2001:db8::2", "2001:db8:9::7"} {
		want = append(want, netip.MustParseAddr(text))
	}
	if got := NodeAddresses(); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestADirectPortSkipsALiveSidecar(t *testing.T) {
	if !isolated(t) {
		return
	}
	s := buildServer(t, dualStack)
	s.startSidecar()
	s.expect("sidecar", podPort80...)
	newControl(t).InboundHeartbeat(80, Direct)
	s.expect("local", podPort80...)
}

func TestNoInboundConnectionFailsWhenTheSidecarIsKilled(t *testing.T) {
	if !isolated(t) {
		return
	}
	s := buildServer(t, dualStack)
	newControl(t).InboundHeartbeat(80, FailOpen)
	for _, address := range podPort80 {
		must(t, s.table.conn.SetAddElements(s.table.inbound.serving, []nftables.SetElement{{Key: portKey(80), Timeout: time.Hour}}))
		must(t, s.table.conn.Flush())
		s.expect("local", address)
	}
}

// The kernel answers each rule, and too many answers overflow the socket.
func TestTheLargestTableHasAllOfItsRules(t *testing.T) {
	if !isolated(t) {
		return
	}
	buildPod(t, dualStack)
	installVerifying(t)
	o, err := parseOptions([]string{otherGroup, inboundPorts, "--skip-ports=1,3,5", "--skip-cidrs=10.0.0.0/8,fd00::/8"})
	must(t, err)
	_, err = installTable(o, true)
	must(t, err)
}
