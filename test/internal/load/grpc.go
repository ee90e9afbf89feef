//go:build linux

package load

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	pb "google.golang.org/grpc/interop/grpc_testing"
)

// callersPerConnection stays under every peer's limit on streams.
const callersPerConnection = 16

type grpcRig struct {
	server      *grpc.Server
	address     netip.AddrPort
	connections []*grpc.ClientConn
}

type echo struct {
	pb.UnimplementedTestServiceServer
}

func (echo) UnaryCall(_ context.Context, request *pb.SimpleRequest) (*pb.SimpleResponse, error) {
	return &pb.SimpleResponse{Payload: request.GetPayload()}, nil
}

// NewGRPC returns a rig that makes unary gRPC calls in clear text.
func NewGRPC() (Rig, error) {
	listener, err := net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(netip.AddrPortFrom(loopback, 0)))
	if err != nil {
		return nil, err
	}
	port := listener.Addr().(*net.TCPAddr).AddrPort().Port()
	r := &grpcRig{server: grpc.NewServer(grpc.NumStreamWorkers(128)), address: netip.AddrPortFrom(loopback, port)}
	pb.RegisterTestServiceServer(r.server, echo{})
	go func() { _ = r.server.Serve(listener) }() // If it fails, so do the calls.
	return r, nil
}

func (r *grpcRig) Backend() netip.AddrPort { return r.address }

func (r *grpcRig) Close() {
	r.disconnect()
	r.server.Stop()
}

func (r *grpcRig) disconnect() {
	for _, connection := range r.connections {
		_ = connection.Close()
	}
	r.connections = nil
}

func (r *grpcRig) Run(ctx context.Context, to netip.AddrPort, traffic Traffic, duration time.Duration) (Result, error) {
	if traffic != (Traffic{Callers: traffic.Callers}) {
		return Result{}, errors.New("gRPC traffic takes only a number of callers")
	}
	for len(r.connections)*callersPerConnection < traffic.Callers {
		connection, err := grpc.NewClient("passthrough:///"+to.String(),
			grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy(), grpc.WithDisableRetry())
		if err != nil {
			return Result{}, err
		}
		r.connections = append(r.connections, connection)
	}
	end := time.Now().Add(duration)
	ctx, cancel := context.WithDeadline(ctx, end.Add(drainTimeout))
	defer cancel()
	callers, ctx := errgroup.WithContext(ctx)
	var calls atomic.Int64
	for caller := range traffic.Callers {
		client := pb.NewTestServiceClient(r.connections[caller/callersPerConnection])
		callers.Go(func() error {
			request := &pb.SimpleRequest{Payload: &pb.Payload{}}
			for more := true; more; more = time.Now().Before(end) {
				request.Payload.Body = body(int(calls.Add(1)), smallBody)
				response, err := client.UnaryCall(ctx, request)
				if err != nil {
					return err
				}
				if !bytes.Equal(response.GetPayload().GetBody(), request.Payload.Body) {
					return errors.New("a gRPC response is not the echo of its request")
				}
			}
			return nil
		})
	}
	if err := callers.Wait(); err != nil {
		r.disconnect()
		return Result{}, err
	}
	return Result{Calls: int(calls.Load())}, nil
}
