package proxy

import (
	"context"
	"io"
	"log/slog"
	"net"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/transport/connpair"
)

// drains stops the sidecar and waits until its connections have been told.
func (s *sidecar) drains() {
	if s.stop(); s.inbound() { // That port stays open to the last.
		eventually(s.t, "the drain", func() bool {
			told := true
			s.server.eachLink(func(l *connpair.Pair) { told = told && l.Draining() })
			return told
		})
		return
	}
	eventually(s.t, "the port to close", func() bool {
		taken, err := net.Listen("tcp", s.address)
		return err == nil && taken.Close() == nil
	})
}

func TestADrainLetsCallsFinish(t *testing.T) {
	withAndWithoutPolicy(t, func(t *testing.T, start func(string) *sidecar) {
		upstream := listen(t)
		s := start(upstream.address())
		open := func(request, response string) (client, server peer) {
			client = s.dial()
			server = upstream.accept()
			client.passes(request, server)
			server.passes(response, client)
			return client, server
		}
		idle, _ := open(plainGET, plainOK)
		waiting, waitingServer := open(plainGET, "")
		streaming, streamingServer := open(plainGET, plainOK[:len(plainOK)-1])
		spliced, splicedServer := open("\x00", "\x01")
		s.drains()

		idle.expectEnd(io.EOF)
		waitingServer.send(plainOK)
		waiting.expect("HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close\r\n\r\nok")
		waiting.expectEnd(io.EOF)
		streamingServer.passes("k", streaming)
		streaming.expectEnd(io.EOF)
		spliced.passes("still here", splicedServer)
		must(t, spliced.Close())
		must(t, splicedServer.Close())
		receive(t, s.stopped)
	})
}

func TestADrainEndsAtItsTimeout(t *testing.T) {
	s, client, server := connect(t, func(upstream string) *sidecar {
		return startSidecar(t, upstream, func(s *Server) { s.options.DrainTimeout = 50 * time.Millisecond }).apply()
	})
	client.passes(plainGET, server)
	s.stop()
	client.expectEnd(syscall.ECONNRESET)
	receive(t, s.stopped)
}

func TestACallWhoseClientHasClosedNeedNotHoldUpTheExit(t *testing.T) {
	s, client, server := connect(t, underPolicy(t))
	client.passes(plainGET, server)
	must(t, client.Close())
	server.expectEnd(io.EOF)
	s.server.eachLink((*connpair.Pair).AbortIfClosed)
	s.quiesces()
}

func TestAClientThatLeavesDuringTheDialLeavesNothingOpen(t *testing.T) {
	withAndWithoutPolicy(t, func(t *testing.T, start func(string) *sidecar) {
		s := start(blackHole(t))
		before := openSockets()
		client := s.dial()
		eventually(t, "the dial", func() bool { return openSockets() >= before+3 })
		client.reset()
		eventually(t, "the sockets to close", func() bool { return openSockets() <= before })
	})
}

func TestConnectionsPastTheLimitAreReset(t *testing.T) {
	s := startSidecar(t, httpServer(t, echoesStatus), func(s *Server) { s.outbound.limit = 1 }).apply()
	client := s.client()
	gets(t, client, "http://payments/", 200)
	s.isReset("")
	receive(t, s.server.outbound.saturated)
	client.CloseIdleConnections()
	s.quiesces()
	gets(t, client, "http://payments/", 200)
}

func TestASaturatedSidecarLetsGoOfCaptureForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, r := &Server{options: Options{Log: slog.New(slog.DiscardHandler)}}, newRoom(1, func() bool { return true })
		var beating atomic.Bool
		ctx, stop := context.WithCancel(t.Context())
		go s.holdCapture(ctx, r, func(ctx context.Context) error {
			beating.Store(true)
			<-ctx.Done()
			beating.Store(false)
			return ctx.Err()
		})
		after := func(d time.Duration, want bool) {
			t.Helper()
			time.Sleep(d)
			synctest.Wait()
			equal(t, beating.Load(), want)
		}
		after(0, true)
		r.saturate()
		after(0, false)
		r.saturate() // Still full, before the redirect has lapsed.
		after(saturationRest, true)
		stop()
		after(0, false)
	})
}

func TestARelaysPanicCostsOnlyItsOwnConnection(t *testing.T) {
	s := newSidecar(t, httpServer(t, echoesStatus))
	faulty, buggy := *s, s.server.outboundDoor(goingTo(s.upstream))
	buggy.serve = func(*connpair.Pair, arrival) { panic("a bug") }
	faulty.address = s.listen("127.0.0.1:0", buggy)
	s.start()
	faulty.isReset("")
	gets(t, s.client(), "http://payments/", 200)
}
