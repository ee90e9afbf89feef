package payments

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// serve opens a port for each protocol, and returns what closes them again.
func (s *service) serve() (stop func(), err error) {
	certificate, err := selfSigned()
	if err != nil {
		return nil, err
	}
	listeners, err := listen(s.at.HTTP, s.at.TLS, s.at.GRPC, s.at.TCP)
	if err != nil {
		return nil, err
	}
	web := &http.Server{Handler: s.whenHealthy(s.routes())}
	rpc := grpc.NewServer()
	health.RegisterHealthServer(rpc, healthServer{service: s})

	// Each of these returns only when stop closes its listener.
	go func() { _ = web.Serve(listeners[s.at.HTTP]) }()
	go func() {
		_ = web.Serve(tls.NewListener(listeners[s.at.TLS], &tls.Config{Certificates: []tls.Certificate{certificate}}))
	}()
	go func() { _ = rpc.Serve(listeners[s.at.GRPC]) }()
	go s.greetAndEcho(listeners[s.at.TCP])
	return func() {
		web.Close()
		rpc.Stop()
		listeners[s.at.TCP].Close()
	}, nil
}

func (s *service) whenHealthy(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set(HeaderPod, s.pod)
		switch {
		case s.record(r):
			http.Error(w, "try again", http.StatusServiceUnavailable)
		case !s.healthy(r.Context()):
			http.Error(w, "payment failed", http.StatusInternalServerError)
		default:
			next.ServeHTTP(w, r)
		}
	}
}

// healthServer borrows gRPC's health service, which saves generating one.
type healthServer struct {
	health.UnimplementedHealthServer
	service *service
}

func (h healthServer) Check(ctx context.Context, _ *health.HealthCheckRequest) (*health.HealthCheckResponse, error) {
	// With headers sent first, a failure comes as a 200 whose trailers hold the status.
	if err := grpc.SendHeader(ctx, metadata.Pairs(HeaderPod, h.service.pod)); err != nil {
		return nil, err
	}
	if !h.service.healthy(ctx) {
		return nil, status.Error(codes.Unavailable, "payment failed")
	}
	return &health.HealthCheckResponse{Status: health.HealthCheckResponse_SERVING}, nil
}

// greetAndEcho speaks first, as many databases do: a line with the pod's name.
func (s *service) greetAndEcho(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			fmt.Fprintln(conn, s.pod)
			_, _ = io.Copy(conn, conn) // However the client leaves, the echo is over.
		}()
	}
}

func selfSigned() (tls.Certificate, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return tls.Certificate{}, err
	}
	template := &x509.Certificate{NotAfter: time.Now().AddDate(1, 0, 0)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}, err
}
