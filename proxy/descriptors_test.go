package proxy_test

import (
	"context"
	"math"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	. "github.com/fusebox-operator/fusebox/proxy/internal/sidecartest"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// inOwnProcess runs the calling test again in a child, since the descriptor limit is the whole process's.
func inOwnProcess(t *testing.T, test func()) {
	const marker = "FUSEBOX_TEST_CHILD"
	if os.Getenv(marker) != "" {
		test()
		return
	}
	ctx, cancel := context.WithTimeout(t.Context(), 4*WaitLimit)
	defer cancel()
	// The child's coverage counts only if it is written beside the parent's.
	flags := slices.DeleteFunc(slices.Clone(os.Args[1:]), func(flag string) bool { return !strings.HasPrefix(flag, "-test.gocoverdir=") })
	child := exec.CommandContext(ctx, os.Args[0], append(flags, "-test.v", "-test.run=^"+t.Name()+"$")...)
	child.Env = append(os.Environ(), marker+"=1", "GORACE=atexit_sleep_ms=0")
	if output, err := child.CombinedOutput(); err != nil || !strings.Contains(string(output), "--- PASS") {
		t.Fatalf("%v:\n%s", err, output)
	}
}

// withNoDescriptors makes every new descriptor fail with EMFILE meanwhile. Those that are open go on working.
func withNoDescriptors(t *testing.T, meanwhile func()) {
	var usual unix.Rlimit
	Must(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &usual))
	Must(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Max: usual.Max}))
	defer func() { Must(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &usual)) }()
	meanwhile()
}

func TestWithNoDescriptorToAcceptNewConnectionsGoDirectAndTheWaitingOneIsServed(t *testing.T) {
	inOwnProcess(t, func() {
		s := StartSidecar(t, HTTPServer(t, EchoesStatus)).Apply(OpensAfter(1))
		client, _ := BoundSocket(t)
		to := netip.MustParseAddrPort(s.Address)
		withNoDescriptors(t, func() {
			Must(t, syscall.Connect(client, &syscall.SockaddrInet4{Addr: to.Addr().As4(), Port: int(to.Port())}))
			_, err := syscall.Write(client, []byte(PlainGET))
			Must(t, err)
			Receive(t, s.Server.OutboundSaturated())
			Equal(t, s.Connections(), 0)
		})
		s.Counted(Outcomes{Successes: 1})
	})
}

func TestWithNoDescriptorToDialAnHTTP2CallGets502AndBlamesNoEndpoint(t *testing.T) {
	inOwnProcess(t, func() {
		s := StartSidecar(t, RefusingAddress(t))
		replacePods := func() {
			pods := []string{HTTPServer(t, EchoesStatus), HTTPServer(t, EchoesStatus)}
			s.ApplyWithEndpoints(pods, OpensAfter(1), EjectsFor(time.Hour), func(p *spec.Policy) { p.Ejection.ConsecutiveFailures = 1 })
		}
		replacePods()
		client := s.H2CClient()
		Gets(t, client, "http://payments/", 200)
		replacePods() // The client keeps its connection, and the relay must dial.

		withNoDescriptors(t, func() {
			if refused := Gets(t, client, "http://payments/", 502); !strings.Contains(refused.Body, protocol.ErrNoResources.Error()) {
				t.Errorf("the body is %q, want it to say %q", refused.Body, protocol.ErrNoResources)
			}
		})
		Gets(t, client, "http://payments/", 200)
		s.Counted(Outcomes{Successes: 2, Ignored: 1})
		Equal(t, len(s.EjectedEndpoints()), 0)
	})
}

func TestADescriptorPastThePollersTableIsTurnedAwayAndNewConnectionsGoDirect(t *testing.T) {
	s := StartSidecar(t, HTTPServer(t, EchoesStatus)).Apply()
	s.Server.Admit(math.MaxInt32) // No process has this one, so closing it harms nothing.
	Receive(t, s.Server.OutboundSaturated())
	Equal(t, s.Connections(), 0)
	Gets(t, s.Client(), "http://payments/", 200)
}
