package sidecartest

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	grpcpeer "google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// Call is a POST or a unary gRPC call, as its server sees it.
type Call struct {
	context.Context
	name, From string
	Body       []byte
}

// CallHandler reports whether the call succeeded. If not, the answer is 503 or UNAVAILABLE.
type CallHandler func(Call) bool

// CallFunc makes one call. It returns CallOK, CallFailed, the sidecar's reason for refusing, or an error's text.
type CallFunc func(ctx context.Context, name string, body []byte) string

const CallOK, CallFailed = "done", "failed"

// Protocol is HTTP/1, h2c or gRPC, as a backend and a client, so that one test can run over each.
type Protocol struct {
	Serve   func(*testing.T, CallHandler) string
	Connect func(*testing.T, *Sidecar) CallFunc
	// Framing is what the protocol adds to a body of about 64 KiB.
	Framing int
}

func EachProtocol(t *testing.T, test func(*testing.T, Protocol)) {
	EachHTTP(t, func(t *testing.T, client func(*Sidecar) *http.Client) {
		test(t, Protocol{Serve: serveHTTPCalls, Connect: func(_ *testing.T, s *Sidecar) CallFunc { return HTTPCalls(client(s)) }})
	})
	t.Run("gRPC", func(t *testing.T) { test(t, Protocol{serveGRPCCalls, grpcCalls, 13}) })
}

func serveHTTPCalls(t *testing.T, handle CallHandler) string {
	return HTTPServer(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if !handle(Call{r.Context(), r.Header.Get("Call-Name"), r.RemoteAddr, body}) {
			http.Error(w, CallFailed, http.StatusServiceUnavailable)
		}
	})
}

func HTTPCalls(client *http.Client) CallFunc {
	return func(ctx context.Context, name string, body []byte) string {
		request, _ := http.NewRequestWithContext(ctx, http.MethodPost, "http://payments/", bytes.NewReader(body))
		request.Header.Set("Call-Name", name)
		response, err := client.Do(request)
		if err != nil {
			return err.Error()
		}
		defer response.Body.Close()
		text, _ := io.ReadAll(response.Body)
		if reason := response.Header.Get("Fusebox-Reason"); reason != "" {
			return reason
		}
		if response.StatusCode == http.StatusOK {
			return CallOK
		}
		return strings.TrimSpace(string(text))
	}
}

type callService struct {
	pb.UnimplementedTestServiceServer
	handle CallHandler
}

func (s callService) UnaryCall(ctx context.Context, r *pb.SimpleRequest) (*pb.SimpleResponse, error) {
	from, _ := grpcpeer.FromContext(ctx)
	if !s.handle(Call{ctx, metadata.ValueFromIncomingContext(ctx, "call-name")[0], from.Addr.String(), r.GetPayload().GetBody()}) {
		return nil, status.Error(codes.Unavailable, CallFailed)
	}
	return &pb.SimpleResponse{}, nil
}

func serveGRPCCalls(t *testing.T, handle CallHandler) string {
	server, listener := grpc.NewServer(), Listen(t)
	pb.RegisterTestServiceServer(server, callService{handle: handle})
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return listener.Address()
}

func grpcCalls(t *testing.T, s *Sidecar) CallFunc {
	client := s.GRPCClient(t)
	return func(ctx context.Context, name string, body []byte) string {
		ctx, cancel := context.WithTimeout(metadata.AppendToOutgoingContext(ctx, "call-name", name), WaitLimit)
		defer cancel()
		var trailer metadata.MD
		_, err := client.UnaryCall(ctx, &pb.SimpleRequest{Payload: &pb.Payload{Body: body}}, grpc.Trailer(&trailer))
		if reason := trailer.Get("fusebox-reason"); len(reason) > 0 {
			return reason[0]
		}
		if err != nil {
			return status.Convert(err).Message()
		}
		return CallOK
	}
}

// Start makes n calls at once.
func (run CallFunc) Start(ctx context.Context, n int, name string) <-chan string {
	results := make(chan string, n)
	for range n {
		go func() { results <- run(ctx, name, nil) }()
	}
	return results
}

// RouteForCalls returns a route that matches the calls of that name.
func RouteForCalls(name string) spec.Route {
	return spec.Route{Name: name, Matches: []spec.Match{{Headers: []spec.NameValue{{Name: "call-name", Value: name}}}}}
}

// HoldingBackend fails the calls named "bad", and holds each one named "slow" until it receives from Release.
type HoldingBackend struct {
	held    atomic.Int64
	Release chan struct{}
}

func (d *HoldingBackend) Holds(t *testing.T, n int64) {
	t.Helper()
	Eventually(t, "calls to be held", func() bool { return d.held.Load() == n })
}

func StartHoldingBackend(t *testing.T, protocol Protocol, edits ...PolicyEdit) (*HoldingBackend, *Sidecar, CallFunc) {
	backend := &HoldingBackend{Release: make(chan struct{})}
	s := StartSidecar(t, protocol.Serve(t, backend.Handle)).Apply(edits...)
	return backend, s, protocol.Connect(t, s)
}

func (d *HoldingBackend) Handle(e Call) bool {
	if e.name == "slow" {
		d.held.Add(1)
		defer d.held.Add(-1)
		select {
		case <-d.Release:
		case <-e.Done():
		}
	}
	return e.name != "bad"
}
