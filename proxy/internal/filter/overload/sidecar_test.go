package overload_test

import (
	"context"
	"io"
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
	. "github.com/fusebox-operator/fusebox/proxy/internal/sidecartest"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

func shedding(rules spec.Overload) PolicyEdit {
	return func(p *spec.Policy) { p.Breaker, p.Overload = nil, &rules }
}

// shedder is a pod, and one protocol's way to call it.
type shedder struct {
	*Pod
	ask func(context.Context) (served, shed bool)
}

// shedders start a pod whose application calls work for each call.
var shedders = map[string]func(t testing.TB, work func()) shedder{
	"HTTP1": func(t testing.TB, work func()) shedder { return httpShedder(t, work, (*Sidecar).Client) },
	"h2c":   func(t testing.TB, work func()) shedder { return httpShedder(t, work, (*Sidecar).H2CClient) },
	"gRPC":  grpcShedder,
}

func httpShedder(t testing.TB, work func(), newClient func(*Sidecar) *http.Client) shedder {
	p := StartPod(t, HTTPServer(t, func(http.ResponseWriter, *http.Request) { work() }))
	client := newClient(p.Sidecar)
	return shedder{p, func(ctx context.Context) (served, shed bool) {
		r := Get(ctx, client, "http://payments/")
		return r.Status == http.StatusOK, r.Status == http.StatusServiceUnavailable && r.Header.Get(protocol.HeaderReason) == "overloaded"
	}}
}

func grpcShedder(t testing.TB, work func()) shedder {
	server := grpc.NewServer(grpc.UnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		work()
		return next(ctx, request)
	}))
	listener := Listen(t)
	pb.RegisterTestServiceServer(server, GrpcService{})
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	p := StartPod(t, listener.Address())
	conn, err := grpc.NewClient("passthrough:///"+p.Address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	Must(t, err)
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
			if served, shed := s.ask(s.T.Context()); shed {
				shedCalls.Add(1)
			} else if !served {
				s.T.Error("a call was neither served nor shed")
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
			s := start(t, func() { inside.Add(1); BlockUntil(t, free) })
			s.Protect(shedding(spec.Overload{MaxConcurrent: 3}))
			go func() { done <- s.together(3) }()
			Eventually(t, "three calls inside", func() bool { return inside.Load() == 3 })
			s.Protect(shedding(spec.Overload{MaxConcurrent: 3, MaxNodeLoad: 10_000}))
			shed := s.together(10)
			close(free)
			Equal(t, shed, 10)
			Equal(t, Receive(t, done), 0)
			Equal(t, s.together(3), 0)
			s.Protect() // TestMain finds the node's sampler if it outlasts its rule.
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
			s.Protect(shedding(spec.Overload{MaxMeanLatency: spec.Duration(limit)}))
			Eventually(t, "shedding", func() bool { return s.together(30) > 0 })
			Equal(t, s.together(30) < 30, true)
			takes.Store(int64(limit / 10))
			Eventually(t, "recovery", func() bool { return s.together(30) == 0 })
		})
	}
}

func TestOverloadTellsThoseBeyondTheRateWhenToComeBack(t *testing.T) {
	p := StartPod(t, HTTPServer(t, EchoesStatus)).Protect(shedding(spec.Overload{MaxPerSecond: 1}))
	client := p.Client()
	last := Gets(t, client, "http://payments/", http.StatusOK)
	Eventually(t, "a refusal", func() bool {
		last = Get(t.Context(), client, "http://payments/")
		return last.Status == http.StatusServiceUnavailable
	})
	Equal(t, last.Header.Get("Retry-After"), "1")
}

// unanswering is a pod under maxMeanLatency, whose application reads each call and answers none.
type unanswering struct {
	*Pod
	ctx    context.Context
	caller *http.Client
	calls  sync.WaitGroup
}

func startUnanswering(t *testing.T, newClient func(*Sidecar) *http.Client, edits ...PolicyEdit) *unanswering {
	t.Parallel()
	u := &unanswering{ctx: t.Context()}
	u.Pod = StartPod(t, HTTPServer(t, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-u.ctx.Done()
	})).Protect(append(edits, shedding(spec.Overload{MaxMeanLatency: spec.Duration(400 * time.Millisecond)}))...)
	u.caller = newClient(u.Sidecar)
	t.Cleanup(u.calls.Wait)
	return u
}

// begin starts a call whose upload goes on until done is closed.
func (u *unanswering) begin(done <-chan struct{}) {
	body, upload := io.Pipe()
	u.calls.Go(func() {
		_, _ = upload.Write([]byte("begun"))
		select {
		case <-done:
		case <-u.ctx.Done():
		}
		_ = upload.Close()
	})
	request, err := http.NewRequestWithContext(u.ctx, http.MethodPost, "http://payments/", body)
	Must(u.T, err)
	u.calls.Go(func() {
		if response, err := u.caller.Do(request); err == nil {
			_ = response.Body.Close()
		}
	})
	time.Sleep(50 * time.Millisecond)
}

// staysLifted makes calls for three of the ceiling's rounds.
func (u *unanswering) staysLifted(done <-chan struct{}) {
	for range 60 {
		u.begin(done)
		Equal(u.T, u.ceiling(), 0)
	}
}

func (u *unanswering) ceiling() int {
	return u.Table.Overloads()[ServerPolicy().Name].Ceiling
}

func TestOverloadBlamesTheServerOnlyOnceAnUploadHasEnded(t *testing.T) {
	EachHTTP(t, func(t *testing.T, client func(*Sidecar) *http.Client) {
		u, done := startUnanswering(t, client), make(chan struct{})
		u.staysLifted(done)
		close(done)
		Eventually(t, "a ceiling", func() bool {
			u.begin(nil)
			return u.ceiling() > 0
		})
	})
}

func TestOverloadDoesNotBlameTheServerForCallsInAQueue(t *testing.T) {
	EachHTTP(t, func(t *testing.T, client func(*Sidecar) *http.Client) {
		done := make(chan struct{})
		close(done)
		startUnanswering(t, client, LimitedTo(1, time.Minute, QueueingFor(24*time.Hour))).staysLifted(done)
	})
}
