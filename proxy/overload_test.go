package proxy

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

func shedding(rules spec.Overload) edit {
	return func(p *spec.Policy) { p.Breaker, p.Overload = nil, &rules }
}

// shedder is a pod, and one protocol's way to call it.
type shedder struct {
	*pod
	ask func(context.Context) (served, shed bool)
}

// shedders start a pod whose application calls work for each call.
var shedders = map[string]func(t testing.TB, work func()) shedder{
	"HTTP1": func(t testing.TB, work func()) shedder { return httpShedder(t, work, (*sidecar).client) },
	"h2c":   func(t testing.TB, work func()) shedder { return httpShedder(t, work, (*sidecar).h2cClient) },
	"gRPC":  grpcShedder,
}

func httpShedder(t testing.TB, work func(), newClient func(*sidecar) *http.Client) shedder {
	p := startPod(t, httpServer(t, func(http.ResponseWriter, *http.Request) { work() }))
	client := newClient(p.sidecar)
	return shedder{p, func(ctx context.Context) (served, shed bool) {
		r := get(ctx, client, "http://payments/")
		return r.status == http.StatusOK, r.status == http.StatusServiceUnavailable && r.header.Get(protocol.HeaderReason) == "overloaded"
	}}
}

func grpcShedder(t testing.TB, work func()) shedder {
	server := grpc.NewServer(grpc.UnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		work()
		return next(ctx, request)
	}))
	listener := listen(t)
	pb.RegisterTestServiceServer(server, grpcService{})
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	p := startPod(t, listener.address())
	conn, err := grpc.NewClient("passthrough:///"+p.address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	client := pb.NewTestServiceClient(conn)
	return shedder{p, func(ctx context.Context) (served, shed bool) {
		var trailer metadata.MD
		_, err := client.UnaryCall(ctx, &pb.SimpleRequest{}, grpc.Trailer(&trailer))
		return err == nil, status.Code(err) == codes.Unavailable && slices.Contains(trailer.Get(protocol.HeaderReason), "overloaded")
	}}
}

// together makes calls at once, each of which must be served or shed, and returns how many were shed.
func (s shedder) together(calls int) int {
	var shedCalls atomic.Int64
	var all sync.WaitGroup
	for range calls {
		all.Go(func() {
			if served, shed := s.ask(s.t.Context()); shed {
				shedCalls.Add(1)
			} else if !served {
				s.t.Error("a call was neither served nor shed")
			}
		})
	}
	all.Wait()
	return int(shedCalls.Load())
}

func TestOverloadShedsBeyondMaxConcurrent(t *testing.T) {
	for protocol, start := range shedders {
		t.Run(protocol, func(t *testing.T) {
			var inside atomic.Int64
			free, done := make(chan struct{}), make(chan int)
			s := start(t, func() { inside.Add(1); <-free })
			s.protect(shedding(spec.Overload{MaxConcurrent: 3}))
			go func() { done <- s.together(3) }()
			eventually(t, "three calls inside", func() bool { return inside.Load() == 3 })
			s.protect(shedding(spec.Overload{MaxConcurrent: 3, MaxNodeLoad: 10_000}))
			shed := s.together(10)
			close(free)
			equal(t, shed, 10)
			equal(t, receive(t, done), 0)
			equal(t, s.together(3), 0)
			s.protect() // TestMain finds the node's sampler if it outlasts its rule.
		})
	}
}

func TestOverloadShedsWhileTheServerIsSlowAndLearnsThatItHasRecovered(t *testing.T) {
	const limit = 300 * time.Millisecond
	for protocol, start := range shedders {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			var takes atomic.Int64
			takes.Store(int64(2 * limit))
			s := start(t, func() { time.Sleep(time.Duration(takes.Load())) })
			s.protect(shedding(spec.Overload{MaxMeanLatency: spec.Duration(limit)}))
			eventually(t, "shedding", func() bool { return s.together(30) > 0 })
			equal(t, s.together(30) < 30, true)
			takes.Store(int64(limit / 10))
			eventually(t, "recovery", func() bool { return s.together(30) == 0 })
		})
	}
}

func TestOverloadTellsThoseBeyondTheRateWhenToComeBack(t *testing.T) {
	p := startPod(t, httpServer(t, echoesStatus)).protect(shedding(spec.Overload{MaxPerSecond: 1}))
	client := p.client()
	last := gets(t, client, "http://payments/", http.StatusOK)
	eventually(t, "a refusal", func() bool {
		last = get(t.Context(), client, "http://payments/")
		return last.status == http.StatusServiceUnavailable
	})
	equal(t, last.header.Get("Retry-After"), "1")
}
