package proxy

import (
	"bufio"
	"crypto/tls"
	"encoding/pem"
	"log/slog"
	"net"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/fusebox-operator/fusebox/proxy/internal/discovery/feed"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// operator is the far end of a real feed. Like the real one, it names callers only to a pod under a Server policy.
type operator struct {
	config feed.Config

	mu         sync.Mutex
	down       bool
	stream     net.Conn
	rules      spec.Rules
	pods       map[netip.Addr]spec.Caller
	identified map[netip.Addr]bool
	use        spec.GlobalUsage
	stats      []spec.Stats
}

func startOperator(t testing.TB) *operator {
	donor := httptest.NewTLSServer(nil)
	donor.Close()
	o := &operator{rules: spec.Rules{Inbound: []spec.InboundBinding{}}, pods: map[netip.Addr]spec.Caller{}}
	dir := t.TempDir()
	o.config = feed.Config{
		Address:   listen(t).serve(func(conn *net.TCPConn) { o.serve(tls.Server(conn, donor.TLS)) }),
		TokenFile: filepath.Join(dir, "token"), StateDir: dir, Log: slog.New(slog.DiscardHandler),
		CA: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw}),
	}
	must(t, os.WriteFile(o.config.TokenFile, []byte("token"), 0o600))
	return o
}

func (o *operator) serve(conn net.Conn) {
	from := bufio.NewReader(conn)
	_, _, err := spec.ReadMessage[spec.Hello](from, spec.MaxHelloBytes)
	o.do(func() {
		if o.down {
			_ = conn.Close()
			return
		}
		o.stream, o.identified = conn, map[netip.Addr]bool{}
		o.send(spec.OperatorMessage{Rules: &o.rules})
	})
	for message := (spec.SidecarMessage{}); err == nil && !message.Goodbye; {
		message, _, err = spec.ReadMessage[spec.SidecarMessage](from, spec.MaxMessageBytes)
		o.do(func() { o.hear(message) })
	}
}

func (o *operator) hear(message spec.SidecarMessage) {
	var answer spec.OperatorMessage
	for _, ip := range message.Forget {
		delete(o.identified, ip)
	}
	for _, ip := range message.Identify {
		o.identified[ip] = true
		answer.Identities = append(answer.Identities, o.identity(ip))
	}
	if message.Global != nil {
		o.use = *message.Global
	}
	o.stats = append(o.stats, message.Stats...)
	o.send(answer)
}

func (o *operator) identity(ip netip.Addr) spec.Identity {
	if len(o.rules.Inbound) == 0 {
		return spec.Identity{IP: ip}
	}
	return spec.Identity{IP: ip, Caller: o.pods[ip]}
}

func (o *operator) do(change func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	change()
}

// send needs the lock. A stream that has failed is the sidecar's to notice.
func (o *operator) send(message spec.OperatorMessage) {
	if line, err := spec.EncodeMessage(message); err == nil && o.stream != nil {
		_, _ = o.stream.Write(line)
	}
}

func (o *operator) publish(rules spec.Rules) {
	o.do(func() {
		o.rules = rules
		o.send(spec.OperatorMessage{Rules: &rules})
	})
}

// assign gives an address to a pod, or with the zero Caller takes it away.
func (o *operator) assign(ip netip.Addr, caller spec.Caller) {
	o.do(func() {
		if o.pods[ip] = caller; o.identified[ip] {
			o.send(spec.OperatorMessage{Identities: []spec.Identity{o.identity(ip)}})
		}
	})
}

func (o *operator) order(orders spec.GlobalUpdate) {
	o.do(func() { o.send(spec.OperatorMessage{Global: &orders}) })
}

func (o *operator) setDown(down bool) {
	o.do(func() {
		if o.down = down; down && o.stream != nil {
			_ = o.stream.Close()
		}
	})
}

// sees waits until what the operator has heard meets a condition.
func (o *operator) sees(t testing.TB, what string, condition func() bool) {
	t.Helper()
	eventually(t, what, func() (met bool) {
		o.do(func() { met = condition() })
		return met
	})
}
