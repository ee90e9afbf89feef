package http2

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	h2 "golang.org/x/net/http2"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
)

const (
	get  = ":method=GET :scheme=http :authority=payments :path=/"
	post = ":method=POST :scheme=http :authority=payments :path=/"
	rpc  = post + " content-type=application/grpc"

	unjudgedRPC = ":method=POST :scheme=http :authority=" + unjudgedHost + " :path=/ content-type=application/grpc"
	grpcHead    = ":status=200 content-type=application/grpc"

	firstGoAway = "GOAWAY 2147483647 NO_ERROR"
)

// No test dials these: a fixture's connections are pipes.
var destination, elsewhere = pod(0), pod(1)

func pod(n uint16) netip.AddrPort { return netip.AddrPortFrom(netip.IPv6Loopback(), 8000+n) }

// fixture is one session between raw peers, on in-memory pipes and a fake clock.
type fixture struct {
	t *testing.T
	*recorder
	client, server *rawPeer
	// clientConn is the relay's end of the client's connection.
	clientConn net.Conn
	drain      context.CancelFunc
	done       chan struct{}
	// handlers has a function for each manual call, which makes its handler return.
	handlers []func()

	mu sync.Mutex
	// beforeDial may delay or fail a dial.
	beforeDial func(context.Context) error
	dialled    []*rawPeer
	// dialledSendNoSettings keeps the servers that are dialled from sending SETTINGS.
	dialledSendNoSettings atomic.Bool
}

type setup struct {
	clientSettings, serverSettings []h2.Setting
	// noUpstream starts with no connection, and serverSendsNoSettings with one that never sends SETTINGS.
	noUpstream, serverSendsNoSettings bool
	// clientNeverReads never reads, and clientSendsNoPreface leaves the preface to the test.
	clientNeverReads, clientSendsNoPreface bool
	// gated holds each handler back from returning until the gate is closed.
	gated bool
	// wrap, if set, stands between the relay and each of its connections.
	wrap func(conn net.Conn, isClient bool) net.Conn
	// router, if set, takes the recorder's place.
	router protocol.Router
	// onPanic is set by a test that expects a panic. Otherwise one fails the test.
	onPanic func(cause any, stack []byte)
}

func (s setup) pipe(isClient bool) (near, far net.Conn) {
	near, far = net.Pipe()
	if s.wrap != nil {
		near = s.wrap(near, isClient)
	}
	return near, far
}

// failOnPanic keeps the relay's recovery from hiding a panic from a test.
func failOnPanic(t testing.TB) func(any, []byte) {
	return func(cause any, stack []byte) { t.Errorf("the relay panicked: %v\n%s", cause, stack) }
}

// run fails if any goroutine of the relay outlives the test, as a bubble does.
func run(t *testing.T, s setup, test func(t *testing.T, r *fixture)) {
	synctest.Test(t, func(t *testing.T) { test(t, startFixture(t, s)) })
}

// startFixture starts a session that lasts until the end of the test, which must be in a bubble.
func startFixture(t *testing.T, s setup) *fixture {
	ctx, drain := context.WithCancel(context.Background())
	r := &fixture{t: t, recorder: &recorder{}, drain: drain, done: make(chan struct{})}
	if s.gated {
		r.gate = make(chan struct{})
	}
	near, far := s.pipe(true)
	r.client, r.clientConn = newRawPeer(t, far), near
	config := Config{Client: near, Router: r.recorder, Destination: destination, OnPanic: failOnPanic(t)}
	config.Dial = func(ctx context.Context, to netip.AddrPort) (net.Conn, error) { return r.dial(ctx, to, s) }
	if s.router != nil {
		config.Router = s.router
	}
	if s.onPanic != nil {
		config.OnPanic = s.onPanic
	}
	if !s.noUpstream {
		config.Upstream, r.server = r.connect(s)
	}
	go func() {
		defer close(r.done)
		Serve(ctx, config)
	}()
	t.Cleanup(func() {
		far.Close()
		for _, finish := range r.handlers {
			finish()
		}
		<-r.done
		drain()
	})
	if !s.clientNeverReads {
		go r.client.record()
	}
	if !s.clientSendsNoPreface {
		_, err := far.Write([]byte(h2.ClientPreface))
		r.client.must(err)
		r.client.must(r.client.WriteSettings(s.clientSettings...))
	}
	return r
}

func (r *fixture) connect(s setup) (net.Conn, *rawPeer) {
	near, far := s.pipe(false)
	server := newRawPeer(r.t, far)
	go server.recordAsServer()
	if !s.serverSendsNoSettings {
		go func() { _ = h2.NewFramer(far, nil).WriteSettings(s.serverSettings...) }()
	}
	return near, server
}

func (r *fixture) dial(ctx context.Context, to netip.AddrPort, s setup) (net.Conn, error) {
	r.mu.Lock()
	before := r.beforeDial
	r.mu.Unlock()
	if before != nil {
		if err := before(ctx); err != nil {
			return nil, err
		}
	}
	s.serverSendsNoSettings = s.serverSendsNoSettings || r.dialledSendNoSettings.Load()
	conn, server := r.connect(s)
	server.address = to
	r.mu.Lock()
	defer r.mu.Unlock()
	r.dialled = append(r.dialled, server)
	return conn, nil
}

func (r *fixture) onDial(before func(context.Context) error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.beforeDial = before
}

// newServer returns the one connection that has been dialled since it was last called.
func (r *fixture) newServer() *rawPeer {
	r.t.Helper()
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.dialled) != 1 {
		r.t.Fatalf("%d connections were dialled, want 1", len(r.dialled))
	}
	server := r.dialled[0]
	r.dialled = nil
	return server
}

// begin opens a stream, and discards the head that the server gets.
func (r *fixture) begin(id uint32, head string) {
	r.t.Helper()
	r.client.headers(id, head)
	if got := r.server.take(); len(got) != 1 {
		r.t.Fatalf("the server got %q, want a head", got)
	}
}

func (r *fixture) expectOutcomes(want ...outcome) {
	r.t.Helper()
	synctest.Wait()
	if got := r.take(); !slices.Equal(got, want) {
		r.t.Fatalf("outcomes:\n got %+v\nwant %+v", got, want)
	}
}

func (r *fixture) ended() bool {
	synctest.Wait()
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

func windowSetting(n uint32) []h2.Setting {
	return []h2.Setting{{ID: h2.SettingInitialWindowSize, Val: n}}
}
