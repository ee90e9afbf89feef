package capture

import (
	"flag"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"os"
	"runtime"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// application stands in for another process: a thread with a descriptor table of its own, so that the scanner
// does not take its sockets for the sidecar's. It has the sidecar's user ID unless it is told otherwise.
type application struct {
	t    *testing.T
	work chan func()
}

func startApplication(t *testing.T) *application {
	a := &application{t: t, work: make(chan func())}
	go func() {
		runtime.LockOSThread()
		for do := range a.work {
			do()
		}
	}()
	t.Cleanup(func() { close(a.work) })
	a.do(func() error { return unix.Unshare(unix.CLONE_FILES) })
	return a
}

func (a *application) do(f func() error) {
	a.t.Helper()
	result := make(chan error)
	a.work <- func() { result <- f() }
	must(a.t, <-result)
}

// becomeUser changes who owns the sockets that are made from now on.
func (a *application) becomeUser(user int) {
	a.do(func() error { return unix.Setfsuid(user) })
}

func openSocket(address netip.AddrPort) (fd int, to unix.Sockaddr, err error) {
	family := unix.AF_INET6
	to = &unix.SockaddrInet6{Addr: address.Addr().As16(), Port: int(address.Port())}
	if address.Addr().Is4() {
		family, to = unix.AF_INET, &unix.SockaddrInet4{Addr: address.Addr().As4(), Port: int(address.Port())}
	}
	fd, err = unix.Socket(family, unix.SOCK_STREAM, 0)
	return fd, to, err
}

// connect returns once the connection has been greeted. With clientPort 0 the kernel picks one.
func (a *application) connect(address string, clientPort int) (fd int) {
	a.t.Helper()
	a.do(func() (err error) {
		var to unix.Sockaddr
		if fd, to, err = openSocket(netip.MustParseAddrPort(address)); err != nil {
			return err
		}
		if clientPort != 0 {
			_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1)
			if err := unix.Bind(fd, &unix.SockaddrInet4{Port: clientPort}); err != nil {
				return err
			}
		}
		if err := unix.Connect(fd, to); err != nil {
			return err
		}
		_, err = unix.Read(fd, make([]byte, 128))
		return err
	})
	return fd
}

func (a *application) listen(port uint16) (fd int) {
	a.do(func() (err error) {
		var at unix.Sockaddr
		if fd, at, err = openSocket(netip.AddrPortFrom(netip.IPv4Unspecified(), port)); err != nil {
			return err
		}
		if err := unix.Bind(fd, at); err != nil {
			return err
		}
		return unix.Listen(fd, 1<<12)
	})
	return fd
}

func (a *application) close(fd int) { a.do(func() error { return unix.Close(fd) }) }

type counts = map[string]int

func scanOnce(t *testing.T, scanner *Scanner) counts {
	t.Helper()
	found := counts{}
	must(t, scanner.Scan(func(address netip.AddrPort, connections int) { found[address.String()] = connections }))
	return found
}

// expectDirect allows the scans that a count needs to settle. It leaves out the addresses with no lasting connection.
func expectDirect(t *testing.T, scanner *Scanner, want counts) {
	t.Helper()
	scanOnce(t, scanner)
	scanOnce(t, scanner)
	for range 2 {
		found := scanOnce(t, scanner)
		if maps.DeleteFunc(found, func(_ string, n int) bool { return n == 0 }); !maps.Equal(found, want) {
			t.Fatalf("the direct connections are %v, want %v", found, want)
		}
	}
}

func TestAScanFindsOnlyTheDirectConnections(t *testing.T) {
	if !isolated(t) {
		return
	}
	app := startApplication(t)
	other := buildPod(t, dualStack)
	outbound := hold(t, installWith(t, otherGroup), nil)
	var skips Skips
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	skips.AddFlags(flags)
	must(t, flags.Parse([]string{"--skip-ports=9000", "--skip-cidrs=192.0.2.128/25"}))
	scanner := NewScanner(skips, func() {})

	const second, sharedPort = "192.0.2.127:80", 20000
	older := app.connect(remote, 0)
	for _, address := range []string{remote6, "[::ffff:192.0.2.2]:80", "192.0.2.2:9000", "192.0.2.128:80", "169.254.7.2:80", "127.0.0.1:80", "192.0.2.1:80"} {
		app.connect(address, 0)
	}
	ownDial, _, err := dial("192.0.2.2:8999")
	must(t, err)
	defer ownDial.Close()
	listener := app.listen(8080)
	var inbound net.Conn
	must(t, other.run(func() { inbound, err = net.Dial("tcp", "192.0.2.1:8080") }))
	must(t, err)
	defer inbound.Close()
	app.do(func() error { _, _, err := unix.Accept(listener); return err })
	expectDirect(t, scanner, counts{remote: 2, remote6: 1})

	app.close(listener)
	outbound.Set(wanting(spec.NeedRequests, remote, remote6, second))
	app.connect(remote, 0)
	app.connect(remote6, 0)
	// All three have one client port, so the redirect changes that of the last.
	app.connect("192.0.2.2:9100", sharedPort)
	keptItsPort := app.connect(remote, sharedPort)
	app.connect(second, sharedPort)
	expectDirect(t, scanner, counts{remote: 2, remote6: 1, "192.0.2.2:9100": 1})

	app.close(keptItsPort)
	app.close(older)
	expectDirect(t, scanner, counts{remote: 1, remote6: 1, "192.0.2.2:9100": 1})
}

func TestShortConnectionsLeaveTheCountSteady(t *testing.T) {
	if !isolated(t) {
		return
	}
	app := startApplication(t)
	buildPod(t, dualStack)
	scanner := NewScanner(Skips{}, func() {})
	app.connect(remote, 0)
	expectDirect(t, scanner, counts{remote: 1})
	for scansOpen := range 3 {
		passing := app.connect(remote, 0)
		for scan := range 5 {
			if scan == scansOpen {
				app.close(passing)
			}
			if found := scanOnce(t, scanner); found[remote] != 1 {
				t.Fatalf("a connection that was open for %d scans made the count %v", scansOpen, found)
			}
		}
	}
}

func TestConnectionsThatCloseDuringScansDoNotRaiseTheCount(t *testing.T) {
	const direct = 8
	var to scannedServer
	scan := func(dialled, lastingAccepted, accepted int) int {
		to.dialled, to.lastingAccepted, to.accepted = dialled, lastingAccepted, accepted
		to.settle()
		return to.steady
	}
	scan(direct, 0, 0)
	scan(direct, 0, 0)
	// Each time 10 of 30 connections with a changed port have been replaced, and some were seen from the application's side only.
	for _, halfSeen := range []int{0, 2, 3, 1, 4, 0} {
		if got := scan(direct+20+halfSeen, 20, 30); got != direct {
			t.Fatalf("the count is %d", got)
		}
	}
	if scan(20, 20, 30); scan(20, 20, 30) != 0 {
		t.Error("the count outlives the direct connections")
	}
}

func TestAMeshsOwnConnectionsAreNotDirect(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("a user namespace has only one user")
	}
	if !isolated(t) {
		return
	}
	app := startApplication(t)
	buildPod(t, dualStack)
	for mesh, m := range meshes {
		ports := []uint16{m.outboundPort, m.inboundPort}
		app.becomeUser(1337 + mesh)
		app.listen(ports[0])
		app.listen(ports[1])
		app.connect(remote, 0)
	}
	app.becomeUser(1000)
	app.connect(remote6, 0)
	scanner := NewScanner(Skips{}, func() {})
	if found := scanOnce(t, scanner); !maps.Equal(found, counts{remote6: 0}) {
		t.Errorf("the first scan found %v", found)
	}
	expectDirect(t, scanner, counts{remote6: 1})
}

func TestAScanOfManySocketsTakesLittleMemory(t *testing.T) {
	if !isolated(t) {
		return
	}
	const sockets = 20000
	var limit unix.Rlimit
	if must(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &limit)); limit.Cur < sockets/2+100 {
		t.Skipf("only %d descriptors may be open", limit.Cur)
	}
	apps := []*application{startApplication(t), startApplication(t)}
	other := buildPod(t, dualStack)
	scanner := NewScanner(Skips{}, func() {})
	scan := func() { must(t, scanner.Scan(func(netip.AddrPort, int) {})) }
	if allocations := testing.AllocsPerRun(10, scan); allocations > 4 {
		t.Errorf("an idle scan makes %v allocations", allocations)
	}

	// The servers never accept, so each takes no more connections than the smallest somaxconn.
	const perServer = 125
	want := counts{}
	for i := range sockets / perServer {
		address := fmt.Sprintf("192.0.2.2:%d", 10000+i)
		var server net.Listener
		var err error
		must(t, other.run(func() { server, err = net.Listen("tcp", address) }))
		must(t, err)
		t.Cleanup(func() { _ = server.Close() })
		want[address] = perServer
		apps[i%len(apps)].do(func() error {
			for range perServer {
				fd, to, err := openSocket(netip.MustParseAddrPort(address))
				if err != nil {
					return err
				}
				if err := unix.Connect(fd, to); err != nil {
					return err
				}
			}
			return nil
		})
	}
	expectDirect(t, scanner, want)

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	start := time.Now()
	scan()
	took := time.Since(start)
	runtime.ReadMemStats(&after)
	allocated := after.TotalAlloc - before.TotalAlloc
	t.Logf("a scan of %d sockets took %s, and allocated %d KiB", sockets, took, allocated>>10)
	if allocated > 256<<10 {
		t.Error("that is over 256 KiB")
	}
}
