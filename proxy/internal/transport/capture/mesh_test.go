package capture

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// An owner is whose socket makes a connection.
type owner struct{ user, group, mark int }

var (
	theApplication = owner{user: 1000, group: 1000}
	ownSidecar     = owner{user: 65532, group: 2741}
)

func (o owner) expectAnswers(t *testing.T, want string, addresses ...string) {
	t.Helper()
	dialer := net.Dialer{Timeout: waitTimeout, Control: func(_, _ string, raw syscall.RawConn) (err error) {
		_ = raw.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_MARK, o.mark) })
		return err
	}}
	must(t, onThread(func() error {
		_, _ = unix.SetfsgidRetGid(o.group)
		_, _ = unix.SetfsuidRetUid(o.user)
		for _, address := range addresses {
			conn, err := dialer.Dial("tcp", address)
			if err != nil {
				return err
			}
			var got string
			_, err = fmt.Fscan(conn, &got)
			_ = conn.Close()
			if got != want {
				t.Errorf("for %+v, %s is answered by %q (%v), want %q", o, address, got, err, want)
			}
		}
		return nil
	}))
}

// besideAProxy is a pod in which a stand-in redirects every connection to port, but those that exempt matches.
func besideAProxy(t *testing.T, port int, exempt string, need spec.CaptureNeed) *Control {
	t.Helper()
	buildPod(t, dualStack)
	nft := exec.CommandContext(t.Context(), "nft", "-f", "-")
	nft.Stdin = strings.NewReader(fmt.Sprintf(`table inet mesh { chain out { type nat hook output priority -100
		oif lo return
		%s return
		meta l4proto tcp redirect to :%d
	}; }`, exempt, port))
	output, err := nft.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	must(t, serve(t, fmt.Sprintf(":%d", port), named("mesh")))
	return hold(t, installVerifying(t), wanting(need, remote, remote6)).Control
}

func needsUsersAndNft(t *testing.T) {
	t.Helper()
	if _, err := exec.LookPath("nft"); err != nil || os.Geteuid() != 0 {
		t.Skip("this takes root and nft")
	}
}

func TestACallPassesOnceThroughTheSidecarAndOnceThroughAMesh(t *testing.T) {
	needsUsersAndNft(t)
	for name, c := range map[string]struct {
		port   int
		exempt string
		proxy  owner
		need   spec.CaptureNeed
	}{
		"Istio":   {15001, "meta skuid 1337", owner{user: 1337, group: 1337}, spec.NeedRequests},
		"ambient": {15001, "meta mark & 0xfff == 0x539", owner{user: 1, group: 1, mark: 0x539}, spec.NeedConnections},
		"Linkerd": {4140, "meta skuid 2102", owner{user: 2102, group: 2102}, spec.NeedWatch},
	} {
		t.Run(name, func(t *testing.T) {
			if !isolated(t) {
				return
			}
			control := besideAProxy(t, c.port, c.exempt, c.need)
			for range 2 {
				theApplication.expectAnswers(t, "sidecar", remote, remote6)
				ownSidecar.expectAnswers(t, "mesh", remote, remote6)
				c.proxy.expectAnswers(t, "remote", remote, remote6)
			}
			if control.SawForeignRedirect() {
				t.Error("the mesh was taken for an unknown redirect")
			}
		})
	}
}

func TestWithNoMeshItsUserIsCaptured(t *testing.T) {
	needsUsersAndNft(t)
	if !isolated(t) {
		return
	}
	buildPod(t, dualStack)
	hold(t, installWith(t, otherGroup), wanting(spec.NeedRequests, remote))
	ownSidecar.expectAnswers(t, "remote", remote)
	owner{user: 1337, group: 1337}.expectAnswers(t, "sidecar", remote)
}

func TestCaptureStandsAsideForAnUnknownRedirect(t *testing.T) {
	needsUsersAndNft(t)
	if !isolated(t) {
		return
	}
	control := besideAProxy(t, 7777, "meta skuid 77", spec.NeedRequests)
	ownSidecar.expectAnswers(t, "mesh", remote)
	owner{user: 77, group: 77}.expectAnswers(t, "remote", remote, remote6)
	theApplication.expectAnswers(t, "mesh", remote, remote6)
	if !control.SawForeignRedirect() {
		t.Error("the sidecar is not told")
	}
}
