package checkout

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/fusebox-operator/fusebox/test/internal/payments"
)

// callTimeout outlasts the breaker's default for a slow call, so that the breaker decides first.
const callTimeout = 30 * time.Second

// maxBody is the longest response body that a call accepts.
const maxBody = 64 << 10

// Request is one call to make.
type Request struct {
	// URL has the scheme http, https, grpc or tcp.
	URL string
	// Get makes an HTTP call a GET. Otherwise it is a POST, which net/http never silently repeats.
	Get    bool
	Header http.Header `json:",omitempty"`
	// Timeout, if set, is how long the caller waits for an answer.
	Timeout time.Duration
	// Host replaces the URL's in the Host header.
	Host string
	// Fresh makes a new connection, where otherwise an open one is reused.
	Fresh bool
}

// Outcome is the result of a call, as the application sees it.
type Outcome struct {
	OK bool
	// Status is "200" over HTTP, "Unavailable" over gRPC, "greeted" over TCP, and "error" when there was no answer.
	Status string
	Error  string
	// Body is that of an HTTP response.
	Body  string
	Began time.Time
	Took  time.Duration
	// Pod is the payments pod that answered.
	Pod string
	// Reused says that an HTTP call went over a connection that was already open.
	Reused bool
	// Reason, Policy, Rule and Fallback are the Fusebox-* headers of the answer.
	Reason, Policy, Rule, Fallback string
	// RetryAfter is in seconds over HTTP, and in milliseconds over gRPC.
	RetryAfter string
}

// Ended is when the call returned.
func (o Outcome) Ended() time.Time { return o.Began.Add(o.Took) }

func (o Outcome) String() string {
	if o.Fallback != "" {
		return fmt.Sprintf("%s (fallback %s after %s, policy %s)", o.Status, o.Fallback, o.Reason, o.Policy)
	}
	if o.Reason != "" {
		return fmt.Sprintf("%s (%s, policy %s)", o.Status, o.Reason, o.Policy)
	}
	return strings.TrimSpace(o.Status + " " + o.Error)
}

// Print shows a good answer, and returns any other as an error.
func (o Outcome) Print() error {
	if !o.OK {
		return errors.New(o.String())
	}
	fmt.Println(strings.TrimSpace(o.String() + "\n" + o.Body))
	return nil
}

// Caller makes calls with ordinary clients, and keeps their connections open.
type Caller struct {
	transport *http.Transport
	sent      atomic.Int64

	mu       sync.Mutex
	channels map[string]*grpc.ClientConn
}

// NewCaller returns a Caller with no connection.
func NewCaller() *Caller {
	return &Caller{
		transport: &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			TLSClientConfig:     &tls.Config{InsecureSkipVerify: true}, // payments signs its own certificate.
			MaxIdleConnsPerHost: 256,
		},
		channels: map[string]*grpc.ClientConn{},
	}
}

// Through sends the Caller's HTTP calls through a proxy, even those to loopback, which HTTP_PROXY would not.
func (c *Caller) Through(proxy *url.URL) *Caller {
	c.transport.Proxy = http.ProxyURL(proxy)
	return c
}

// Call makes one call, with no retry.
func (c *Caller) Call(ctx context.Context, request Request) (outcome Outcome) {
	start := time.Now()
	defer func() { outcome.Began, outcome.Took = start, time.Since(start) }()
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(request.Timeout, callTimeout))
	defer cancel()
	target, err := url.Parse(request.URL)
	if err != nil {
		return unanswered(err)
	}
	if request.Fresh {
		c = NewCaller()
		defer c.close()
	}
	switch target.Scheme {
	case "grpc":
		return c.callGRPC(ctx, target.Host)
	case "tcp":
		return callTCP(ctx, target.Host)
	}
	return c.callHTTP(ctx, request)
}

func (c *Caller) close() {
	c.transport.CloseIdleConnections()
	for _, channel := range c.channels {
		channel.Close()
	}
}

func (c *Caller) callHTTP(ctx context.Context, request Request) Outcome {
	var reused bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn:      func(conn httptrace.GotConnInfo) { reused = conn.Reused },
		WroteRequest: func(httptrace.WroteRequestInfo) { c.sent.Add(1) },
	})
	method, upload := http.MethodPost, "amount=42"
	if request.Get {
		method, upload = http.MethodGet, ""
	}
	outgoing, err := http.NewRequestWithContext(ctx, method, request.URL, strings.NewReader(upload))
	if err != nil {
		return unanswered(err)
	}
	outgoing.Host = request.Host
	maps.Copy(outgoing.Header, request.Header)
	response, err := c.transport.RoundTrip(outgoing)
	if err != nil {
		return unanswered(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, maxBody))
	if err != nil {
		return unanswered(err)
	}
	outcome := answered(strconv.Itoa(response.StatusCode), response.Header.Get)
	outcome.OK, outcome.Reused, outcome.Body = response.StatusCode == http.StatusOK, reused, string(body)
	return outcome
}

func (c *Caller) callGRPC(ctx context.Context, address string) Outcome {
	channel, err := c.channel(address)
	if err != nil {
		return unanswered(err)
	}
	var header, trailer metadata.MD
	_, err = health.NewHealthClient(channel).Check(ctx, &health.HealthCheckRequest{}, grpc.Header(&header), grpc.Trailer(&trailer))
	fields := metadata.Join(header, trailer)
	outcome := answered(status.Code(err).String(), func(name string) string { return strings.Join(fields.Get(name), ",") })
	outcome.OK, outcome.Error = err == nil, status.Convert(err).Message()
	return outcome
}

func (c *Caller) channel(address string) (*grpc.ClientConn, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if channel, ok := c.channels[address]; ok {
		return channel, nil
	}
	channel, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err == nil {
		c.channels[address] = channel
	}
	return channel, err
}

func callTCP(ctx context.Context, address string) Outcome {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return unanswered(err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	greeting, err := bufio.NewReader(conn).ReadString('\n')
	if err != nil {
		return unanswered(err)
	}
	return Outcome{OK: true, Status: "greeted", Pod: strings.TrimSpace(greeting)}
}

func answered(status string, header func(name string) string) Outcome {
	return Outcome{
		Status:     status,
		Pod:        header(payments.HeaderPod),
		Reason:     header("Fusebox-Reason"),
		Policy:     header("Fusebox-Policy"),
		Rule:       header("Fusebox-Rule"),
		Fallback:   header("Fusebox-Fallback"),
		RetryAfter: cmp.Or(header("Retry-After"), header("grpc-retry-pushback-ms")),
	}
}

func unanswered(err error) Outcome { return Outcome{Status: "error", Error: err.Error()} }
