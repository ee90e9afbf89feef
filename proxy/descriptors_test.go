package proxy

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
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// inOwnProcess runs the calling test again in a child, since the descriptor limit is the whole process's.
func inOwnProcess(t *testing.T, test func()) {
	const marker = "FUSEBOX_TEST_CHILD"
	if os.Getenv(marker) != "" {
		test()
		return
	}
	ctx, cancel := context.WithTimeout(t.Context(), 4*longEnough)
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
	must(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &usual))
	must(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Max: usual.Max}))
	defer func() { must(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &usual)) }()
	meanwhile()
}

func TestWithNoDescriptorToAcceptNewConnectionsGoDirectAndTheWaitingOneIsServed(t *testing.T) {
	inOwnProcess(t, func() {
		s := startSidecar(t, httpServer(t, echoesStatus)).apply(opensAfter(1))
		client, _ := boundSocket(t)
		to := netip.MustParseAddrPort(s.address)
		withNoDescriptors(t, func() {
			must(t, syscall.Connect(client, &syscall.SockaddrInet4{Addr: to.Addr().As4(), Port: int(to.Port())}))
			_, err := syscall.Write(client, []byte(plainGET))
			must(t, err)
			receive(t, s.server.outbound.saturated)
			equal(t, s.connections(), 0)
		})
		s.counted(outcomes{successes: 1})
	})
}

func TestWithNoDescriptorToDialAnHTTP2CallGets502AndBlamesNoEndpoint(t *testing.T) {
	inOwnProcess(t, func() {
		s := startSidecar(t, refusingAddress(t))
		replacePods := func() {
			pods := []string{httpServer(t, echoesStatus), httpServer(t, echoesStatus)}
			s.applyWithEndpoints(pods, opensAfter(1), ejectsFor(time.Hour), func(p *spec.Policy) { p.Ejection.ConsecutiveFailures = 1 })
		}
		replacePods()
		client := s.h2cClient()
		gets(t, client, "http://payments/", 200)
		replacePods() // The client keeps its connection, and the relay must dial.

		withNoDescriptors(t, func() {
			if refused := gets(t, client, "http://payments/", 502); !strings.Contains(refused.body, protocol.ErrNoResources.Error()) {
				t.Errorf("the body is %q, want it to say %q", refused.body, protocol.ErrNoResources)
			}
		})
		gets(t, client, "http://payments/", 200)
		s.counted(outcomes{successes: 2, ignored: 1})
		equal(t, len(s.ejectedEndpoints()), 0)
	})
}

func TestADescriptorPastThePollersTableIsTurnedAwayAndNewConnectionsGoDirect(t *testing.T) {
	s := startSidecar(t, httpServer(t, echoesStatus)).apply()
	s.server.admit(math.MaxInt32, s.server.listeners[0]) // No process has this one, so closing it harms nothing.
	receive(t, s.server.outbound.saturated)
	equal(t, s.connections(), 0)
	gets(t, s.client(), "http://payments/", 200)
}
