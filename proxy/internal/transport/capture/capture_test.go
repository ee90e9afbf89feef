package capture

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/nftables"
	"golang.org/x/sys/unix"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

const (
	ownGroup   = "--group=0"
	otherGroup = "--group=2741"
	remote     = "192.0.2.2:80"
)

func installWith(t *testing.T, args ...string) *table {
	t.Helper()
	o, err := parseOptions(args)
	must(t, err)
	installed, err := install(o)
	if errors.Is(err, unix.EOPNOTSUPP) || errors.Is(err, unix.EPROTONOSUPPORT) {
		t.Skipf("this kernel has no nftables: %v", err)
	}
	must(t, err)
	return installed
}

func newControl(t *testing.T) *Control {
	t.Helper()
	control, err := NewControl()
	must(t, err)
	t.Cleanup(control.Close)
	return control
}

// obeyTheTest makes the test's own commands count, as well as the exempt group's. A user namespace has only one group.
func obeyTheTest(t *testing.T, installed *table) {
	t.Helper()
	installed.obey(0)
	must(t, installed.conn.Flush())
}

type destinations = map[netip.AddrPort]spec.CaptureNeed

func wanting(need spec.CaptureNeed, addresses ...string) destinations {
	wanted := destinations{}
	for _, address := range addresses {
		wanted[netip.MustParseAddrPort(address)] = need
	}
	return wanted
}

var everyDestination = wanting(spec.NeedConnections, "0.0.0.0:0", "[::]:0")

// hold stands in for a sidecar whose heartbeat never misses, however loaded the machine.
func hold(t *testing.T, installed *table, wanted destinations) *Outbound {
	t.Helper()
	obeyTheTest(t, installed)
	outbound := &Outbound{Control: newControl(t), SkippedPorts: []uint16{9101}}
	outbound.Set(wanted)
	for _, flag := range []*nftables.Set{installed.alive, installed.watching} {
		must(t, installed.conn.SetAddElements(flag, []nftables.SetElement{{Key: portKey(0), Timeout: time.Hour}}))
	}
	must(t, installed.conn.Flush())
	return outbound
}

func holdAlive(t *testing.T, installed *table) {
	t.Helper()
	hold(t, installed, everyDestination)
}

// repeatedly calls heartbeat until it is stopped.
func repeatedly(t *testing.T, heartbeat func()) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(HeartbeatInterval / 10) {
			heartbeat()
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}

func startBeating(t *testing.T) (stop func()) {
	outbound := &Outbound{Control: newControl(t)}
	outbound.Set(everyDestination)
	return repeatedly(t, func() { outbound.Heartbeat(Everything) })
}

func expectAnswers(t *testing.T, want string, addresses ...string) {
	t.Helper()
	for _, address := range addresses {
		expected := want
		if want == "sidecar" {
			expected = "sidecar for " + address
		}
		if got := whoAnswers(address); got != expected {
			t.Errorf("%s is answered by %q, want %q", address, got, expected)
		}
	}
}

// runCapture returns the termination message that Run leaves.
func runCapture(t *testing.T, args ...string) (string, error) {
	file := filepath.Join(t.TempDir(), "termination-log")
	err := errors.Join(os.WriteFile(file, nil, 0o600), Run(t.Context(), append(args, "--message-file", file)))
	message, readErr := os.ReadFile(file)
	return string(message), errors.Join(err, readErr)
}

func TestRedirectsInEachFamily(t *testing.T) {
	for name, has := range map[string]families{"dual_stack": dualStack, "IPv6_only": {ipv6: true}, "IPv6_disabled": {ipv4: true}} {
		t.Run(name, func(t *testing.T) {
			if !isolated(t) {
				return
			}
			buildPod(t, has)
			installed := installWith(t, otherGroup)
			addresses := has.pick([]string{remote, "192.0.2.2:65535"}, []string{"[2001:db8::2]:80", "[2001:db8::2]:65535"})
			expectAnswers(t, "remote", addresses...)
			holdAlive(t, installed)
			expectAnswers(t, "sidecar", addresses...)
		})
	}
}

func TestLeavesAloneWhatIsSkipped(t *testing.T) {
	if !isolated(t) {
		return
	}
	buildPod(t, dualStack)
	holdAlive(t, installWith(t, otherGroup,
		"--skip-ports=443,9000-9050,9020-9030,9051-9100,65000-65535",
		"--skip-cidrs=192.0.2.130/26,192.0.2.160/27,2001:db8:5::/48,240.0.0.0/4"))

	expectAnswers(t, "local", "127.0.0.1:80", "127.9.9.9:80", "[::1]:80", "192.0.2.1:80", "[2001:db8::1]:80")
	expectAnswers(t, "remote",
		"169.254.7.2:80", "[fe80::2%eth0]:80",
		"192.0.2.2:443", "[2001:db8::2]:443", "192.0.2.2:9000", "192.0.2.2:9100", "192.0.2.2:65535",
		"192.0.2.128:80", "192.0.2.191:80", "[2001:db8:5::2]:80")
	expectAnswers(t, "sidecar", "192.0.2.2:8999", "192.0.2.2:9101", "192.0.2.127:80", "192.0.2.192:80", "[2001:db8::2]:80")
}

func TestSkipsAWholeFamily(t *testing.T) {
	if !isolated(t) {
		return
	}
	buildPod(t, dualStack)
	holdAlive(t, installWith(t, otherGroup, "--skip-cidrs=0.0.0.0/0"))
	expectAnswers(t, "remote", remote)
	expectAnswers(t, "sidecar", "[2001:db8::2]:80")
}

func TestInstallsTheLongestLists(t *testing.T) {
	if !isolated(t) {
		return
	}
	buildPod(t, dualStack)
	var ports, networks []string
	for i := range maxListEntries {
		ports = append(ports, fmt.Sprint(9000-2*i))
		networks = append(networks, fmt.Sprintf("2001:db8:%x::/48", 5+2*i))
	}
	holdAlive(t, installWith(t, otherGroup, "--skip-ports", strings.Join(ports, ","), "--skip-cidrs", strings.Join(networks, ",")))
	expectAnswers(t, "remote", "192.0.2.2:9000", "[2001:db8:5::2]:80")
	expectAnswers(t, "sidecar", "192.0.2.2:8999", "[2001:db8::2]:80")
}

func TestLeavesTheSidecarsOwnConnectionsAlone(t *testing.T) {
	if !isolated(t) {
		return
	}
	buildPod(t, dualStack)
	holdAlive(t, installWith(t, ownGroup))
	expectAnswers(t, "remote", remote, "[2001:db8::2]:80")
}

func TestReplacesTheWholeTable(t *testing.T) {
	if !isolated(t) {
		return
	}
	buildPod(t, families{ipv4: true})
	installWith(t, otherGroup, "--skip-ports=80")
	holdAlive(t, installWith(t, otherGroup, "--skip-ports=443"))
	expectAnswers(t, "sidecar", remote)
	expectAnswers(t, "remote", "192.0.2.2:443")
}

func TestOpenConnectionsSurvive(t *testing.T) {
	if !isolated(t) {
		return
	}
	buildPod(t, dualStack)
	var open []net.Conn
	for _, address := range []string{remote, "[2001:db8::2]:80"} {
		conn, _, err := dial(address)
		must(t, err)
		defer conn.Close()
		open = append(open, conn)
	}
	holdAlive(t, installWith(t, otherGroup))
	expectAnswers(t, "sidecar", remote)
	for _, conn := range open {
		_, err := fmt.Fprintln(conn, "still here")
		must(t, err)
		if echo, err := bufio.NewReader(conn).ReadString('\n'); echo != "still here\n" {
			t.Errorf("the connection to %s gave %q, %v", conn.RemoteAddr(), echo, err)
		}
	}
}

func TestFailsOpenAndRecovers(t *testing.T) {
	if !isolated(t) {
		return
	}
	buildPod(t, families{ipv4: true})
	installed := installWith(t, otherGroup)
	obeyTheTest(t, installed)
	for range 2 {
		stop := startBeating(t)
		eventually(t, remote, "sidecar for "+remote)
		stop()
		eventually(t, remote, "remote")
	}
}

func TestRefusesAConnectionToTheListenerItself(t *testing.T) {
	if !isolated(t) {
		return
	}
	buildPod(t, dualStack)
	holdAlive(t, installWith(t, otherGroup))
	expectAnswers(t, ErrNotRedirected.Error(), "127.0.0.1:14140", "[::1]:14140")
}

func TestRunEndsOnceLive(t *testing.T) {
	if !isolated(t) {
		return
	}
	buildPod(t, families{ipv4: true})
	installWith(t, ownGroup) // as when a pod's containers are all started again
	defer startBeating(t)()
	if message, err := runCapture(t, ownGroup, "--wait", waitTimeout.String()); message != "" || err != nil {
		t.Fatalf("Run gave %q, %v", message, err)
	}
}

func TestRunGivesUpOnASidecarOfTheWrongGroup(t *testing.T) {
	if !isolated(t) {
		return
	}
	buildPod(t, families{ipv4: true})
	installWith(t, otherGroup)
	defer startBeating(t)()
	message, err := runCapture(t, otherGroup, "--wait=600ms")
	if err != nil || !strings.Contains(message, "no heartbeat within 600ms") || !strings.Contains(message, "group 2741") {
		t.Fatalf("Run gave %q, %v", message, err)
	}
	expectAnswers(t, "remote", remote)
}

func TestRunLetsThePodStartWhenTheKernelRefuses(t *testing.T) {
	if !isolated(t) {
		return
	}
	buildPod(t, families{ipv4: true})
	var message string
	must(t, onThread(func() (err error) {
		var none [2]unix.CapUserData
		if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]); err != nil {
			return err
		}
		message, err = runCapture(t, otherGroup)
		return err
	}))
	if !strings.Contains(message, "could not be installed") || !strings.Contains(message, "NET_ADMIN") {
		t.Fatalf("the message is %q", message)
	}
	expectAnswers(t, "remote", remote)
}

func TestWrongArgumentsAreNamed(t *testing.T) {
	for args, want := range map[string]string{
		"":                                  "--group is missing",
		"--group=staff":                     "numeric group ID",
		"--group=1 now":                     `unexpected argument "now"`,
		"--group=1 --skip-ports=90-80":      `"90-80" is not a port`,
		"--group=1 --skip-ports=65536":      `"65536" is not a port`,
		"--group=1 --skip-cidrs=10.0.0.0/x": "10.0.0.0/x",
		"--group=1 --skip-ports=" + strings.Repeat("1,", maxListEntries+1): "at most 600",
	} {
		if _, err := parseOptions(strings.Fields(args)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q gave %v, want %q", args, err, want)
		}
	}
}
