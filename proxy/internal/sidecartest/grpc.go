package sidecartest

import (
	"context"
	"io"
	"net"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// Hang, asked for as a status, is a call that is never answered.
const Hang codes.Code = 99

// GrpcService ends each call with the status that its request asks for.
type GrpcService struct {
	pb.UnimplementedTestServiceServer
}

func (GrpcService) UnaryCall(ctx context.Context, r *pb.SimpleRequest) (*pb.SimpleResponse, error) {
	code := codes.Code(r.GetResponseStatus().GetCode())
	if code == Hang {
		<-ctx.Done()
		return nil, status.FromContextError(ctx.Err()).Err()
	}
	return &pb.SimpleResponse{}, status.Error(code, "as asked")
}

func (GrpcService) FullDuplexCall(stream pb.TestService_FullDuplexCallServer) error {
	for {
		r, err := stream.Recv()
		if err != nil {
			return nil //nolint:nilerr // The client has finished.
		}
		if err := stream.Send(&pb.StreamingOutputCallResponse{}); err != nil {
			return err
		}
		if code := codes.Code(r.GetResponseStatus().GetCode()); code != codes.OK {
			return status.Error(code, "as asked")
		}
	}
}

func GRPCServer(t *testing.T) string {
	server, listener := grpc.NewServer(), Listen(t)
	pb.RegisterTestServiceServer(server, GrpcService{})
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return listener.Address()
}

type GRPCClient struct {
	pb.TestServiceClient
	T *testing.T
}

func (s *Sidecar) GRPCConn(t *testing.T, options ...grpc.DialOption) *grpc.ClientConn {
	dial := func(ctx context.Context, address string) (net.Conn, error) {
		return s.dialer().DialContext(ctx, "tcp", address)
	}
	options = append(options, grpc.WithContextDialer(dial), grpc.WithTransportCredentials(insecure.NewCredentials()))
	conn, err := grpc.NewClient("passthrough:///"+s.Address, options...)
	Must(t, err)
	// Closing the connection ends any call or stream that a broken test would wait on for ever.
	watchdog := time.AfterFunc(4*WaitLimit, func() { _ = conn.Close() })
	t.Cleanup(func() {
		watchdog.Stop()
		_ = conn.Close()
	})
	return conn
}

func (s *Sidecar) GRPCClient(t *testing.T, options ...grpc.DialOption) GRPCClient {
	return GRPCClient{pb.NewTestServiceClient(s.GRPCConn(t, options...)), t}
}

func (c GRPCClient) Call(timeout time.Duration, ask codes.Code) (got codes.Code, trailer metadata.MD) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	_, err := c.UnaryCall(ctx, &pb.SimpleRequest{ResponseStatus: &pb.EchoStatus{Code: int32(ask)}}, grpc.Trailer(&trailer))
	return status.Code(err), trailer
}

// Passes checks that the server's own status comes back.
func (c GRPCClient) Passes(ask codes.Code) {
	c.T.Helper()
	got, trailer := c.Call(WaitLimit, ask)
	Equal(c.T, got, ask)
	Equal(c.T, len(trailer.Get("fusebox-reason")), 0)
}

func (c GRPCClient) IsRefused(reason string) metadata.MD {
	c.T.Helper()
	got, trailer := c.Call(WaitLimit, codes.OK)
	Equal(c.T, got, codes.Unavailable)
	Equal(c.T, len(trailer.Get("fusebox-reason")), 1)
	Equal(c.T, trailer.Get("fusebox-reason")[0], reason)
	return trailer
}

func RoundTripOnStream(t *testing.T, stream pb.TestService_FullDuplexCallClient, then codes.Code) {
	t.Helper()
	Must(t, stream.Send(&pb.StreamingOutputCallRequest{ResponseStatus: &pb.EchoStatus{Code: int32(then)}}))
	_, err := stream.Recv()
	Must(t, err)
}

func FinishStream(t *testing.T, stream pb.TestService_FullDuplexCallClient) {
	t.Helper()
	Must(t, stream.CloseSend())
	_, err := stream.Recv()
	Equal(t, err, io.EOF)
}
