package sidecartest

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

// Operator is the far end of a real feed. Like the real one, it names callers only to a pod under a Server policy.
type Operator struct {
	config feed.Config

	mu         sync.Mutex
	down       bool
	stream     net.Conn
	rules      spec.Rules
	pods       map[netip.Addr]spec.Caller
	Identified map[netip.Addr]bool
	Usage      spec.GlobalUsage
	Stats      []spec.Stats
}

func StartOperator(t testing.TB) *Operator {
	donor := httptest.NewTLSServer(nil)
	donor.Close()
	o := &Operator{rules: spec.Rules{Inbound: []spec.InboundBinding{}}, pods: map[netip.Addr]spec.Caller{}}
	dir := t.TempDir()
	o.config = feed.Config{
		Address:   Listen(t).Serve(func(conn *net.TCPConn) { o.serve(tls.Server(conn, donor.TLS)) }),
		TokenFile: filepath.Join(dir, "token"), StateDir: dir, Log: slog.New(slog.DiscardHandler),
		CA: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw}),
	}
	Must(t, os.WriteFile(o.config.TokenFile, []byte("token"), 0o600))
	return o
}

func (o *Operator) serve(conn net.Conn) {
	from := bufio.NewReader(conn)
	_, _, err := spec.ReadMessage[spec.Hello](from, spec.MaxHelloBytes)
	o.Do(func() {
		if o.down {
			_ = conn.Close()
			return
		}
		o.stream, o.Identified = conn, map[netip.Addr]bool{}
		o.send(spec.OperatorMessage{Rules: &o.rules})
	})
	for message := (spec.SidecarMessage{}); err == nil && !message.Goodbye; {
		message, _, err = spec.ReadMessage[spec.SidecarMessage](from, spec.MaxMessageBytes)
		o.Do(func() { o.handle(message) })
	}
}

func (o *Operator) handle(message spec.SidecarMessage) {
	var answer spec.OperatorMessage
	for _, ip := range message.Forget {
		delete(o.Identified, ip)
	}
	for _, ip := range message.Identify {
		o.Identified[ip] = true
		answer.Identities = append(answer.Identities, o.identity(ip))
	}
	if message.Global != nil {
		o.Usage = *message.Global
	}
	o.Stats = append(o.Stats, message.Stats...)
	o.send(answer)
}

func (o *Operator) identity(ip netip.Addr) spec.Identity {
	if len(o.rules.Inbound) == 0 {
		return spec.Identity{IP: ip}
	}
	return spec.Identity{IP: ip, Caller: o.pods[ip]}
}

func (o *Operator) Do(change func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	change()
}

// send needs the lock. A stream that has failed is the sidecar's to notice.
func (o *Operator) send(message spec.OperatorMessage) {
	if line, err := spec.EncodeMessage(message); err == nil && o.stream != nil {
		_, _ = o.stream.Write(line)
	}
}

func (o *Operator) publish(rules spec.Rules) {
	o.Do(func() {
		o.rules = rules
		o.send(spec.OperatorMessage{Rules: &rules})
	})
}

// Assign gives an address to a pod, or with the zero Caller takes it away.
func (o *Operator) Assign(ip netip.Addr, caller spec.Caller) {
	o.Do(func() {
		if o.pods[ip] = caller; o.Identified[ip] {
			o.send(spec.OperatorMessage{Identities: []spec.Identity{o.identity(ip)}})
		}
	})
}

func (o *Operator) SendGlobalUpdate(update spec.GlobalUpdate) {
	o.Do(func() { o.send(spec.OperatorMessage{Global: &update}) })
}

func (o *Operator) SetDown(down bool) {
	o.Do(func() {
		if o.down = down; down && o.stream != nil {
			_ = o.stream.Close()
		}
	})
}

// WaitFor waits until what the operator has heard meets a condition.
func (o *Operator) WaitFor(t testing.TB, what string, condition func() bool) {
	t.Helper()
	Eventually(t, what, func() (met bool) {
		o.Do(func() { met = condition() })
		return met
	})
}
