//go:build linux

// Package memory loads the real sidecar, as a process on loopback, with what would take more memory than it may have.
package memory

import (
	"encoding/binary"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fusebox-operator/fusebox/proxy/spec"
	"github.com/fusebox-operator/fusebox/proxy/spec/spectest"
)

var (
	program = flag.String("proxy", "", "the fusebox-proxy to run. Without it nothing is tested")
	scale   = flag.Float64("scale", 1, "the share of each load to send")
	limit   = flag.Int("limit", 128<<20, "the sidecar's memory limit, in bytes")
	cgroup  = flag.String("cgroup", "", "a cgroup v2 `folder` to start the sidecar in. Its memory.current then replaces the sum of the sidecar's parts")
)

type sidecar struct {
	t                       *testing.T
	pid                     int
	listen, upstream, admin netip.AddrPort
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !condition(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for", what)
		}
	}
}

func listen(t *testing.T) (net.Listener, netip.AddrPort) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	return listener, netip.MustParseAddrPort(listener.Addr().String())
}

func startSidecar(t *testing.T, upstream netip.AddrPort, underPolicy bool) *sidecar {
	s := &sidecar{t: t, upstream: upstream}
	folder := t.TempDir()
	args := []string{"--listen=127.0.0.1:0", "--admin=127.0.0.1:0", "--upstream=" + upstream.String()}
	if underPolicy {
		rules, err := json.Marshal(spectest.Smallest())
		must(t, err)
		must(t, os.WriteFile(filepath.Join(folder, "rules"), rules, 0o600))
		args = append(args, "--config="+filepath.Join(folder, "rules"))
	}
	log, err := os.Create(filepath.Join(folder, "log"))
	must(t, err)
	defer log.Close()
	command := exec.CommandContext(t.Context(), *program, args...)
	command.Stderr = log
	command.Env = []string{fmt.Sprint(spec.MemoryLimitEnv, "=", *limit), fmt.Sprint("GOMEMLIMIT=", *limit/4*3)}
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if *cgroup != "" {
		group, err := os.Open(*cgroup)
		must(t, err)
		defer group.Close()
		command.SysProcAttr.UseCgroupFD, command.SysProcAttr.CgroupFD = true, int(group.Fd())
	}
	must(t, command.Start())
	s.pid = command.Process.Pid
	t.Cleanup(func() { _ = command.Wait() })
	eventually(t, "the sidecar to listen", func() bool {
		text, _ := os.ReadFile(log.Name())
		found := regexp.MustCompile(`"address":"([0-9.:]+)"`).FindAllStringSubmatch(string(text), 2)
		if len(found) == 2 {
			s.admin, s.listen = netip.MustParseAddrPort(found[0][1]), netip.MustParseAddrPort(found[1][1])
		}
		return len(found) == 2
	})
	return s
}

// memoryMetrics fails the test if the sidecar is dead.
func (s *sidecar) memoryMetrics() string {
	s.t.Helper()
	request, _ := http.NewRequestWithContext(s.t.Context(), http.MethodGet, "http://"+s.admin.String()+"/metrics", nil)
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	must(s.t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	must(s.t, err)
	lines := strings.Join(regexp.MustCompile(`(?m)^fusebox_memory_.*$`).FindAllString(string(page), -1), ", ")
	return strings.NewReplacer("fusebox_memory_", "", `used_bytes{use="`, "", `"}`, "").Replace(lines)
}

// usage is what cgroup v2 would charge: resident memory, and the kernel's for each socket and its queues.
type usage struct{ resident, sockets int }

func (u usage) total() int { return u.resident + u.sockets }

func (s *sidecar) usage() (u usage, err error) {
	if *cgroup != "" {
		text, err := os.ReadFile(filepath.Join(*cgroup, "memory.current"))
		if err == nil {
			u.resident, err = strconv.Atoi(strings.TrimSpace(string(text)))
		}
		return u, err
	}
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", s.pid))
	if err == nil {
		_, err = fmt.Sscan(string(text), new(int), &u.resident)
	}
	if u.resident *= os.Getpagesize(); err == nil {
		u.sockets, err = s.socketMemory()
	}
	return u, err
}

// socketMemory asks sock_diag, and knows the sidecar's sockets by their addresses.
func (s *sidecar) socketMemory() (total int, err error) {
	const (
		perSocket                = 3 << 10
		requestSize, messageSize = 56, 72
		memoryInfo               = 7 // INET_DIAG_SKMEMINFO
		synReceived, timeWait    = 3, 6
	)
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return 0, err
	}
	defer unix.Close(fd)
	order, request := binary.NativeEndian, make([]byte, unix.NLMSG_HDRLEN+requestSize)
	order.PutUint32(request, uint32(len(request)))
	order.PutUint16(request[4:], unix.SOCK_DIAG_BY_FAMILY)
	order.PutUint16(request[6:], unix.NLM_F_REQUEST|unix.NLM_F_DUMP)
	copy(request[unix.NLMSG_HDRLEN:], []byte{unix.AF_INET, unix.IPPROTO_TCP, 1 << (memoryInfo - 1)})
	order.PutUint32(request[unix.NLMSG_HDRLEN+4:], ^uint32(1<<synReceived|1<<timeWait))
	if _, err := unix.Write(fd, request); err != nil {
		return 0, err
	}
	for buffer := make([]byte, 64<<10); ; {
		n, err := unix.Read(fd, buffer)
		if err != nil {
			return 0, err
		}
		messages, err := syscall.ParseNetlinkMessage(buffer[:n])
		if err != nil {
			return 0, err
		}
		for _, m := range messages {
			switch m.Header.Type {
			case unix.NLMSG_DONE:
				return total, nil
			case unix.NLMSG_ERROR:
				return 0, fmt.Errorf("sock_diag: %w", unix.Errno(-int32(order.Uint32(m.Data))))
			}
			own := binary.BigEndian.Uint16(m.Data[4:]) == s.listen.Port() || binary.BigEndian.Uint16(m.Data[6:]) == s.upstream.Port()
			// A connection is charged to nobody until it is accepted, which gives it an inode.
			unaccepted := m.Data[1] == unix.BPF_TCP_ESTABLISHED && order.Uint32(m.Data[68:]) == 0
			if !own || unaccepted {
				continue
			}
			total += perSocket
			for rest := m.Data[messageSize:]; len(rest) > 0; rest = rest[(order.Uint16(rest)+3)&^3:] {
				if order.Uint16(rest[2:]) == memoryInfo {
					for _, field := range []int{unix.SK_MEMINFO_RMEM_ALLOC, unix.SK_MEMINFO_WMEM_QUEUED, unix.SK_MEMINFO_FWD_ALLOC} {
						total += int(int32(order.Uint32(rest[4+4*field:])))
					}
				}
			}
		}
	}
}
