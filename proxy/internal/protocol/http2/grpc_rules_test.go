package http2

import (
	"context"
	"net/netip"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

func TestGRPCClientsUnderstandAResponseOfOurOwn(t *testing.T) {
	r := &recorder{}
	client := relayGRPC(t, r, &echo{})
	for _, want := range []*pb.SimpleResponse{{}, {Payload: payload(100_000)}} {
		message, err := proto.Marshal(want)
		check(t, err)
		r.serveWith(func(x protocol.Exchange) {
			fields := []protocol.Field{protocol.NewField(protocol.HeaderFallback, "response")}
			x.Reply(protocol.Answer{Response: &protocol.Response{Body: message, Fields: fields}})
		})
		var header metadata.MD
		got, err := client.UnaryCall(t.Context(), &pb.SimpleRequest{Payload: payload(1 << 20)}, grpc.Header(&header))
		check(t, err)
		if !proto.Equal(got, want) || len(header.Get(protocol.HeaderFallback)) != 1 {
			t.Fatalf("got %d bytes and %v", proto.Size(got), header)
		}
	}
	r.serveWith(func(x protocol.Exchange) {
		x.Reply(protocol.Answer{Response: &protocol.Response{Code: spec.GRPCDataLoss}})
	})
	_, err := client.UnaryCall(t.Context(), &pb.SimpleRequest{})
	expectEqual(t, "code", status.Code(err), codes.DataLoss)
}

func TestGRPCCallsAreRetriedInBulk(t *testing.T) {
	failing := listen(t)
	serveGRPC(t, failing, &echo{}, grpc.UnaryInterceptor(func(context.Context, any, *grpc.UnaryServerInfo, grpc.UnaryHandler) (any, error) {
		return nil, status.Error(codes.Unavailable, "not here")
	}))
	r := &recorder{}
	r.serveWith(func(x protocol.Exchange) {
		x.Send(protocol.Attempt{Retain: true, To: netip.MustParseAddrPort(failing.Addr().String())})
		if got, err := x.Await(protocol.Forever, nil); got.Status != grpcStatus(spec.GRPCUnavailable) || !x.Suspend().Replayable {
			t.Errorf("the first attempt ended with %+v, %v", got, err)
		}
		_ = x.Wait(nil, time.Millisecond)
		forward(x, true)
	})
	var calls atomic.Int32
	callInParallel(t, relayGRPC(t, r, &echo{}), 50, 60_000, func() bool { return calls.Add(1) <= 500 })
}

func TestMoreGRPCUploadsThanCanBeHeldWaitTheirTurn(t *testing.T) {
	var calls atomic.Int32
	client := relayGRPC(t, &recorder{}, &echo{}, grpc.MaxConcurrentStreams(2))
	callInParallel(t, client, 400, 100_000, func() bool { return calls.Add(1) <= 400 })
}

func TestAQueuedGRPCCallKeepsItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, service := &recorder{}, &echo{hanging: make(chan context.Context, 1)}
		r.serveWith(func(x protocol.Exchange) { _ = x.Wait(nil, 3*time.Second) })
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		_, err := relayInMemory(t, r, service).EmptyCall(ctx, &pb.Empty{})
		expectEqual(t, "code", status.Code(err), codes.DeadlineExceeded)
		want, _ := ctx.Deadline()
		got, _ := (<-service.hanging).Deadline()
		expectEqual(t, "the server's extra time", got.Sub(want), 0)
	})
}
