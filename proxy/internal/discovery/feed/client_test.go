package feed

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"encoding/pem"
	"log/slog"
	"net"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/fusebox-operator/fusebox/proxy/internal/discovery/feed/feedtest"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var address = netip.MustParseAddrPort("10.244.0.7:8080")

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func writeFile(t *testing.T, path string, data []byte) {
	t.Helper()
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
}

// listen returns the operator's side of a feed on loopback, and a Config that trusts it.
func listen(t *testing.T) (net.Listener, Config) {
	t.Helper()
	donor := httptest.NewTLSServer(nil)
	donor.Close()
	listener := must(tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: donor.TLS.Certificates}))
	t.Cleanup(func() { _ = listener.Close() })
	dir := t.TempDir()
	config := Config{
		Address: listener.Addr().String(), TokenFile: filepath.Join(dir, "token"), StateDir: dir,
		CA:  pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw}),
		Log: slog.New(slog.NewTextHandler(t.Output(), nil)),
	}
	writeFile(t, config.TokenFile, []byte("token"))
	return listener, config
}

func run(t *testing.T, client *Client) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		client.Run(ctx)
	}()
	stop = func() { cancel(); <-stopped }
	t.Cleanup(stop)
	return stop
}

// accept takes a stream and answers its hello with welcome.
func accept(t *testing.T, listener net.Listener, welcome spec.OperatorMessage) (net.Conn, func() spec.SidecarMessage) {
	t.Helper()
	conn := must(listener.Accept())
	t.Cleanup(func() { _ = conn.Close() })
	from := bufio.NewReader(conn)
	if hello, _, err := spec.ReadMessage[spec.Hello](from, spec.MaxHelloBytes); hello != (spec.Hello{Version: 1, Token: "token"}) {
		t.Fatalf("got hello %+v and %v", hello, err)
	}
	must(conn.Write(must(spec.EncodeMessage(welcome))))
	return conn, func() spec.SidecarMessage {
		t.Helper()
		message, _, err := spec.ReadMessage[spec.SidecarMessage](from, spec.MaxMessageBytes)
		if err != nil {
			t.Fatal(err)
		}
		return message
	}
}

func TestEveryStreamStartsWithTheWholeState(t *testing.T) {
	listener, config := listen(t)
	sidecar := feedtest.NewSidecar()
	sidecar.Subscribe(address)
	sidecar.SetReport(spec.PolicyReport{Name: "shop/payments"})
	run(t, must(New(config, sidecar)))
	for _, ending := range []string{`{"refusal":"no"}` + "\n", "garbage\n", strings.Repeat(" ", 2*spec.MaxMessageBytes)} {
		conn, next := accept(t, listener, spec.OperatorMessage{Rules: &spec.Rules{}})
		if got := next().Subscribe; !slices.Equal(got, []netip.AddrPort{address}) {
			t.Errorf("subscribed to %v", got)
		}
		if got := next().Report; got == nil || !reflect.DeepEqual(*got, sidecar.Report()) {
			t.Errorf("reported %v", got)
		}
		_, _ = conn.Write([]byte(ending))
	}
	accept(t, listener, spec.OperatorMessage{})
}

func TestRulesOutliveTheProcessAndABadBundleIsIgnored(t *testing.T) {
	listener, config := listen(t)
	rules := spec.Rules{Bindings: []spec.Binding{{Address: address, Policy: "shop/payments"}}}
	stop := run(t, must(New(config, feedtest.NewSidecar())))
	_, next := accept(t, listener, spec.OperatorMessage{CA: "not PEM", Rules: &rules})
	next()
	stop() // This operator never closes, and must not hold the shutdown up.
	for !next().Goodbye {
	}

	sidecar := feedtest.NewSidecar()
	client := must(New(config, sidecar))
	if got := sidecar.Rules(); !reflect.DeepEqual(got, rules) || client.trust.Load().bundle != string(config.CA) {
		t.Errorf("restored %+v and bundle %q", got, client.trust.Load().bundle)
	}
}

func TestFormat1IsRead(t *testing.T) {
	_, config := listen(t)
	config.StateDir = filepath.Join("testdata", "format1")
	sidecar := feedtest.NewSidecar()
	client := must(New(config, sidecar))

	if policy := sidecar.Policy("shop/payments"); policy.Validate() != nil || policy.Generation != 3 || policy.Breaker.OpenFor.Std() != 5*time.Second {
		t.Errorf("policy %+v: %v", policy, policy.Validate())
	}
	if got, want := sidecar.Binding(address), (spec.Binding{Address: address, Policy: "shop/payments", Service: "shop/payments", Endpoint: true}); !reflect.DeepEqual(got, want) {
		t.Errorf("binding %+v", got)
	}
	if got := sidecar.Hosts(); !slices.Equal(got, []spec.HostBinding{{Host: "*.example.com", Port: 80, Policy: "shop/payments"}}) {
		t.Errorf("hosts %+v", got)
	}
	if client.trust.Load().bundle == string(config.CA) {
		t.Error("the saved bundle was not taken")
	}
}

func TestABadStateFileNeverStopsTheSidecar(t *testing.T) {
	good := bytes.TrimSpace(must(os.ReadFile(filepath.Join("testdata", "format1", stateFile))))
	files := [][]byte{make([]byte, 4096), []byte("null"), bytes.Replace(good, []byte(`"version":1`), []byte(`"version":2`), 1)}
	for length := 0; length < len(good); length += 97 {
		files = append(files, good[:length])
	}
	_, config := listen(t)
	for _, data := range files {
		writeFile(t, filepath.Join(config.StateDir, stateFile), data)
		sidecar := feedtest.NewSidecar()
		client, err := New(config, sidecar)
		if err != nil || !reflect.DeepEqual(sidecar.Rules(), spec.Rules{}) || client.trust.Load().bundle != string(config.CA) {
			t.Fatalf("%q gave %v and rules %+v", data, err, sidecar.Rules())
		}
	}
}

func TestNewNamesWhatIsWrong(t *testing.T) {
	for want, edit := range map[string]func(*Config){
		"host:port":          func(c *Config) { c.Address = "fusebox-operator" },
		"no PEM certificate": func(c *Config) { c.CA = nil },
		"token file":         func(c *Config) { c.TokenFile = "" },
	} {
		_, config := listen(t)
		edit(&config)
		if _, err := New(config, feedtest.NewSidecar()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want it to mention %q", err, want)
		}
	}
}
