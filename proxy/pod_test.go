package proxy

import (
	"bytes"
	"encoding/json"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/fusebox-operator/fusebox/proxy/internal/discovery/feed"
	"github.com/fusebox-operator/fusebox/proxy/internal/discovery/targets"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// All of 127/8 is loopback, so each client can have an address of its own.
var (
	nodeIP     = netip.MustParseAddr("127.0.1.1")
	checkoutIP = netip.MustParseAddr("127.0.1.2")
	reportsIP  = netip.MustParseAddr("127.0.1.3")
	strangerIP = netip.MustParseAddr("127.0.1.4")

	checkoutCaller = spec.Caller{Namespace: "shop", ServiceAccount: "checkout"}
	reportsCaller  = spec.Caller{Namespace: "office", ServiceAccount: "reports"}
)

// pod is a sidecar with a real feed, which captures one inbound port. The embedded sidecar is its inbound side, called by checkout.
type pod struct {
	*sidecar
	operator *operator
	// The application's own calls arrive at outbound, and go to dials.
	outbound string
	dials    atomic.Pointer[netip.AddrPort]
}

// startPod returns once the pod is ready, under no policy.
func startPod(t testing.TB, application string, probes ...string) *pod {
	t.Helper()
	p := startPodOf(t, startOperator(t), application, probes)
	eventually(t, "the first rules", p.table.Ready)
	return p
}

// startPodOf takes each probe as the flag does, with PORT for the application's port.
func startPodOf(t testing.TB, o *operator, application string, probes []string, edits ...func(*Server)) *pod {
	t.Helper()
	p := &pod{sidecar: newSidecar(t, application, edits...), operator: o}
	p.table.CaptureInbound(p.upstream.Port())
	p.table.LinkCalls()
	o.assign(checkoutIP, checkoutCaller)
	o.assign(reportsIP, reportsCaller)

	k := kubelet{addresses: []netip.Addr{nodeIP}, probes: targets.Probes{}}
	for _, text := range probes {
		must(t, k.probes.Add(strings.Replace(text, "PORT", portOf(application), 1)))
	}
	p.outbound = p.listen("127.0.0.1:0", p.server.outboundDoor(func(int, netip.AddrPort) (netip.AddrPort, error) { return *p.dials.Load(), nil }))
	p.address, p.source = p.listen(netip.AddrPortFrom(p.upstream.Addr(), 0).String(), p.server.inboundDoor(goingTo(p.upstream), k)), checkoutIP
	feed, err := feed.New(o.config, p.table)
	must(t, err)
	p.start(feed.Run)
	return p
}

func serverPolicy(edits ...edit) spec.Policy {
	return policyWith(append([]edit{func(p *spec.Policy) { p.Server, p.Failures.AbandonedAfter = true, 0 }}, edits...)...)
}

// protect publishes a Server policy, and waits until it is in force.
func (p *pod) protect(edits ...edit) *pod {
	p.t.Helper()
	policy := serverPolicy(edits...)
	must(p.t, policy.Validate())
	p.operator.publish(p.inboundRules(policy))
	want, err := json.Marshal(policy)
	must(p.t, err)
	eventually(p.t, "the policy", func() bool {
		return slices.ContainsFunc(p.table.Rules().Policies, func(inForce spec.Policy) bool {
			got, _ := json.Marshal(inForce)
			return bytes.Equal(got, want)
		})
	})
	return p
}

// from returns the pod's inbound side as another client sees it.
func (p *pod) from(ip netip.Addr) *sidecar {
	view := *p.sidecar
	view.source = ip
	return &view
}

// calling returns the pod's outbound side, on which the application calls upstream under the Caller policy shop/ledger.
func (p *pod) calling(upstream string, edits ...edit) *sidecar {
	p.t.Helper()
	view := *p.sidecar
	view.address, view.source, view.upstream = p.outbound, netip.Addr{}, netip.MustParseAddrPort(upstream)
	p.dials.Store(&view.upstream)
	policy := policyWith(edits...)
	policy.Name = "shop/ledger"
	must(p.t, policy.Validate())
	p.table.Open(view.upstream).Close()
	p.table.Apply(spec.Rules{Policies: []spec.Policy{policy}, Bindings: []spec.Binding{{Address: view.upstream, Policy: policy.Name, Service: policy.Name}}})
	return &view
}

func allowing(callers ...spec.Caller) edit {
	return func(p *spec.Policy) { p.Access = &spec.Access{Callers: callers} }
}

func denying(callers ...spec.Caller) edit {
	return func(p *spec.Policy) { p.Access = &spec.Access{Deny: true, Callers: callers} }
}
