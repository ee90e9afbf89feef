//go:build linux

package memory

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// hold is how long a load is kept up once it has all been sent, and so how long the slow server takes.
const hold = 8 * time.Second

var block = make([]byte, 1<<20)

func TestLoadsStayWithinTheLimit(t *testing.T) {
	if *program == "" {
		t.Skip("run it with make memory-test")
	}
	const upgrade = "GET /websocket HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
	post := "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 8000\r\n\r\n" + strings.Repeat("x", 8000)
	longHead := "GET /slow HTTP/1.1\r\nHost: a\r\nX: " + strings.Repeat("x", 40_000) + "\r\n"
	const download = "GET /download HTTP/1.1\r\nHost: a\r\n\r\n"
	for _, row := range []struct {
		name                   string
		underPolicy, blackHole bool
		// served is whether some of the calls must get their answer.
		served bool
		send   func(*load)
	}{
		{name: "waiting-posts", blackHole: true, send: func(l *load) { l.connections(8000, post, 0) }},
		{name: "unfinished-heads", send: func(l *load) { l.connections(3000, longHead, 0) }},
		{name: "long-heads", underPolicy: true, served: true, send: func(l *load) { l.connections(3000, longHead+"\r\n", 0) }},
		{name: "websockets", served: true, send: func(l *load) { l.connections(2*4900, upgrade, 0) }},
		{name: "many-websockets", served: true, send: func(l *load) { l.connections(20_000, upgrade, 0) }},
		{name: "slow-server", underPolicy: true, served: true, send: func(l *load) {
			l.connections(8000, "GET /slow HTTP/1.1\r\nHost: a\r\n\r\n", 0)
		}},
		{name: "idle-streams", underPolicy: true, served: true, send: func(l *load) { l.streams(14, 1000, "/watch", 0) }},
		{name: "stalled-uploads", underPolicy: true, send: func(l *load) { l.streams(120, 8, "/stall", len(block)) }},
		// Each reads fast at first, so that the kernel grows the buffers.
		{name: "slow-readers", served: true, send: func(l *load) { l.connections(40, download, 16<<20) }},
		{name: "stalled-readers", underPolicy: true, served: true, send: func(l *load) { l.connections(1000, download, 0) }},
	} {
		t.Run(row.name, func(t *testing.T) {
			ctx, leave := context.WithCancel(t.Context())
			defer leave()
			l := &load{ctx: ctx, answer: make(chan struct{})}
			upstream := l.serve
			if row.blackHole {
				upstream = blackHole
			}
			s := startSidecar(t, upstream(t), row.underPolicy)
			l.to = s.listen.String()
			var peak usage
			l.running.Go(func() {
				for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
					if now, err := s.usage(); err != nil {
						t.Error(err)
						return
					} else if now.total() > peak.total() {
						peak = now
					}
				}
			})
			row.send(l)
			time.Sleep(hold)
			metrics := s.memoryMetrics()
			close(l.answer)
			if row.served {
				eventually(t, "an answer", func() bool { return l.served.Load() > 0 })
				time.Sleep(time.Second)
			}
			leave()
			l.running.Wait()
			s.memoryMetrics()
			t.Logf("peak %d MiB (%d resident, %d in sockets); %d served; %s", peak.total()>>20, peak.resident>>20, peak.sockets>>20, l.served.Load(), metrics)
			if peak.total() > *limit {
				t.Errorf("that is over the limit of %d MiB", *limit>>20)
			}
		})
	}
}

// load is the clients and the server of one row.
type load struct {
	ctx context.Context
	to  string
	// answer is closed when the slow server is to answer.
	answer  chan struct{}
	served  atomic.Int64
	running sync.WaitGroup
}

func scaled(n int) int { return max(1, int(float64(n)**scale)) }

func (l *load) serve(t *testing.T) netip.AddrPort {
	listener, address := listen(t)
	server := &http.Server{
		Handler: l, ReadHeaderTimeout: time.Hour, Protocols: new(http.Protocols), HTTP2: &http.HTTP2Config{MaxConcurrentStreams: 10_000},
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return address
}

func (l *load) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/slow":
		select {
		case <-l.answer:
		case <-l.ctx.Done():
		}
		return
	case "/download":
		for err := error(nil); err == nil; {
			_, err = w.Write(block)
		}
	case "/websocket":
		w.Header().Set("Connection", "Upgrade")
		w.Header().Set("Upgrade", "websocket")
		w.WriteHeader(http.StatusSwitchingProtocols)
		fallthrough
	case "/watch":
		_ = http.NewResponseController(w).Flush()
	}
	<-l.ctx.Done()
}

// blackHole is a listener whose queue is full, so that it drops every SYN.
func blackHole(t *testing.T) netip.AddrPort {
	listener, address := listen(t)
	t.Cleanup(func() { _ = listener.Close() })
	raw, err := listener.(*net.TCPListener).SyscallConn()
	must(t, err)
	must(t, raw.Control(func(fd uintptr) { must(t, unix.Listen(int(fd), 0)) }))
	filler, err := new(net.Dialer).DialContext(t.Context(), "tcp", address.String())
	must(t, err)
	t.Cleanup(func() { _ = filler.Close() })
	return address
}

// connections sends text on each, reads so much of the answer's body, and then holds it open.
func (l *load) connections(n int, text string, read int64) {
	for range scaled(n) {
		conn, err := new(net.Dialer).DialContext(l.ctx, "tcp", l.to)
		if err != nil {
			continue // It was reset at once.
		}
		context.AfterFunc(l.ctx, func() { _ = conn.Close() })
		l.running.Go(func() {
			defer conn.Close()
			_, _ = io.WriteString(conn, text)
			response, err := http.ReadResponse(bufio.NewReaderSize(conn, 512), nil) //nolint:bodyclose // That would read it all.
			if err != nil || response.StatusCode > http.StatusOK {
				return
			}
			if _, err := io.CopyN(io.Discard, response.Body, read); err == nil {
				l.served.Add(1)
				<-l.ctx.Done()
			}
		})
	}
}

func (l *load) streams(channels, each int, path string, body int) {
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	for range scaled(channels) {
		channel, err := transport.NewClientConn(l.ctx, "http", l.to)
		if err != nil {
			continue
		}
		context.AfterFunc(l.ctx, func() { _ = channel.Close() })
		for range each {
			request, _ := http.NewRequestWithContext(l.ctx, http.MethodPost, fmt.Sprint("http://a", path), bytes.NewReader(block[:body]))
			request.Header.Set("Content-Type", "application/grpc")
			l.running.Go(func() {
				response, err := channel.RoundTrip(request)
				if err != nil {
					return
				}
				defer response.Body.Close()
				if response.Header.Get("Fusebox-Reason") == "" {
					l.served.Add(1)
				}
				<-l.ctx.Done()
			})
		}
	}
}
