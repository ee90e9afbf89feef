package status

import (
	"errors"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/fusebox-operator/fusebox/internal/cluster"
	"github.com/fusebox-operator/fusebox/internal/cluster/resolve"
	"github.com/fusebox-operator/fusebox/internal/controlplane/reports"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

const atServer = onPayments + "\nenforceAt: Server"

// target is a pod that is ready and protected, until it is edited.
func target(name string, edits ...func(*resolve.TargetPod)) resolve.TargetPod {
	pod := resolve.TargetPod{Ports: []uint16{8080}, Pod: &resolve.Pod{
		Namespace: "shop", Name: name, UID: types.UID(name), Running: true, Ready: true, Injected: true, Inbound: []uint16{8080},
		OwnerKind: "Deployment", OwnerName: "pay",
	}}
	for _, edit := range edits {
		edit(&pod)
	}
	return pod
}

func bare(pod *resolve.TargetPod)     { pod.Injected, pod.Inbound = false, nil }
func starting(pod *resolve.TargetPod) { pod.Running, pod.Ready = false, false }

func ownedBy(kind string) func(*resolve.TargetPod) {
	return func(pod *resolve.TargetPod) { pod.OwnerKind = kind }
}

func capturing(ports ...uint16) func(*resolve.TargetPod) {
	return func(pod *resolve.TargetPod) { pod.Inbound = ports }
}

// targeting has a sidecar report from every injected pod, bound or not, so that only Protecting can leave one out.
func targeting(pods ...resolve.TargetPod) func(*Facts) {
	return func(f *Facts) {
		var all []reports.Sidecar
		for _, pod := range pods {
			if pod.Injected {
				all = append(all, sidecar(func(s *reports.Sidecar) { s.UID = pod.UID }))
			}
		}
		f.Reach.Pods, f.Sidecars = pods, Protecting(pods, all)
	}
}

func both(first, second func(*Facts)) func(*Facts) {
	return func(f *Facts) { first(f); second(f) }
}

func TestServerRows(t *testing.T) {
	checkRows(t, []rowCase{
		{"protected", atServer, targeting(target("a"), target("b")), "Closed 0/2 TTFFF Enforcing ", "2 sidecars"},
		{"not injected", atServer, targeting(target("a", bare)), "Idle 0/0 TFFFF NotInjected no sidecar in 1 of 1 target pod",
			"kubectl -n shop annotate deployment pay --overwrite fusebox.dev/inbound-ports=8080 fusebox.dev/inject=true"},
		{"of a StatefulSet", atServer, targeting(target("a", capturing(), ownedBy("StatefulSet"))),
			"Idle 0/0 TFFFF PortNotCaptured port 8080 is not captured in 1 of 1 target pod", "annotate statefulset pay --overwrite"},
		{"of a Job", atServer, targeting(target("a", capturing(), ownedBy("Job"))),
			"Idle 0/0 TFFFF PortNotCaptured port 8080 is not captured in 1 of 1 target pod", "the pod template behind Job pay with"},
		{"of nothing", atServer, targeting(target("a", capturing(), ownedBy("Pod"))),
			"Idle 0/0 TFFFF PortNotCaptured port 8080 is not captured in 1 of 1 target pod", "create the pod again"},
		{"cannot be injected", atServer, targeting(target("a", bare, func(p *resolve.TargetPod) { p.Obstacle = "it uses the host's network" })),
			"Idle 0/0 TFFFF NotInjected no sidecar in 1 of 1 target pod", "such as a. The webhook said: it uses the host's network"},
		{"nothing captured", atServer, targeting(target("a", capturing())),
			"Idle 0/0 TFFFF PortNotCaptured port 8080 is not captured in 1 of 1 target pod", "pay --overwrite fusebox.dev/inbound-ports=8080"},
		{"another port captured", atServer, targeting(target("a", capturing(9090))),
			"Idle 0/0 TFFFF PortNotCaptured port 8080 is not captured in 1 of 1 target pod", "--overwrite fusebox.dev/inbound-ports=8080,9090"},
		{"one port of two", atServer, targeting(target("a", func(p *resolve.TargetPod) { p.Ports = []uint16{81, 8080} })),
			"Closed 0/1 TTFFF Enforcing port 81 is not captured in 1 of 1 target pod", "inbound-ports=81,8080"},
		{"any port", atServer, targeting(target("a", capturing(), func(p *resolve.TargetPod) { p.Ports = []uint16{0} })),
			"Idle 0/0 TFFFF PortNotCaptured no port is captured in 1 of 1 target pod", "inbound-ports=PORT"},
		{"half rolled out", atServer, targeting(target("a"), target("b", bare), target("c", capturing())),
			"Closed 0/1 TTFFF Enforcing no sidecar in 1 of 3 target pods", "port 8080 is not captured in 1 of 3 target pods, such as c"},
		{"the last old pod is leaving", atServer, targeting(target("a"), target("b", bare, func(p *resolve.TargetPod) { p.Terminating = true })),
			"Closed 0/1 TTFFF Enforcing ", ""},
		{"only unprotected pods are ready", atServer, targeting(target("a", func(p *resolve.TargetPod) { p.Ready = false }), target("b", bare)),
			"Idle 0/0 TFFFF NotInjected no sidecar in 1 of 2 target pods", ""},
		{"none is ready", atServer, targeting(target("a", func(p *resolve.TargetPod) { p.Ready = false })), "Closed 0/1 TTFFF Enforcing ", ""},
		{"not started", atServer, targeting(target("a", starting)), "Idle 0/0 TFFFF NoTargetPods no target pod has started", ""},
		{"capture failed", atServer, targeting(target("a", func(p *resolve.TargetPod) { p.CaptureFailure = "no nftables" })),
			"Idle 0/0 TFFFF NotCaptured capture failed in 1 of 1 target pod", "no nftables"},
		{"left out", atServer, targeting(target("a", func(p *resolve.TargetPod) { p.LeftOut = true })),
			"Idle 0/0 TFFFF RulesTooLarge no room for the policy in 1 of 1 target pod", "768 KiB"},
		{"unreachable", atServer, both(targeting(target("a")), func(f *Facts) { f.Sidecars, f.Unreachable = nil, map[types.UID]bool{"a": true} }),
			"Idle 0/0 TFFFF SidecarsDisconnected the sidecar is not connected in 1 of 1 target pod", "port 9444"},
		{"falls back to itself", atServer + "\nfallback: {service: {name: payments}}", targeting(target("a")),
			"Closed 0/1 TTFFF Enforcing fallback Service shop/payments is the Server policy's own target", ""},
		{"no pods", atServer, targeting(), "Idle 0/0 TFFFF NoTargetPods the Service has no pods", ""},
		{"no selector", atServer, func(f *Facts) { f.Services[0].Selector = nil }, "Idle 0/0 TFFFF NoTargetPods the Service has no selector", ""},
		{"outranked", atServer, func(f *Facts) { f.Reach.MoreSpecific = "q" }, "Idle 0/0 TFFFF NoTargetPods policy q takes its pods", "never merge"},
	})
}

func TestRowsOfRulesThatCannotAct(t *testing.T) {
	const limits = `
disable: [breaker]
access: {deny: [{namespace: a}]}
overload: {maxConcurrent: 1}
rateLimits:
- {name: all, requests: 1}
- {name: each, requests: 1, key: {from: Caller}}
- {name: hot, requests: 1, key: {from: Path}}`
	const entrance = onPayments + "\nrateLimits: [{name: e, requests: 1, entrance: /search}]"
	checkRows(t, []rowCase{
		{"limits on TLS", atServer + limits, with(sidecar(tls)), "Closed 0/1 TTFFF ConnectionsOnly ",
			"cannot act: rateLimits[hot]. For them to act, call the target over plain HTTP, h2c or gRPC. " +
				"These act on each connection, not on each request: access, overload, rateLimits[all], rateLimits[each]."},
		{"a circuit for each caller on TLS", atServer + "\nbreaker: {key: {from: Caller}}", with(sidecar(tls)), "Closed 0/1 TTFFF ConnectionsOnly ", "cannot act: failures."},
		{"no breaker", atServer + limits, with(sidecar()), "Closed 0/1 TTFFF Enforcing ", "has no breaker"},
		{"no entrance", entrance, both(with(sidecar(), sidecar()), func(f *Facts) { f.NoEntrance = 1 }),
			"Closed 0/2 TTFFF Enforcing entrance cannot act in 1 pod", "fusebox.dev/inbound-ports=PORT"},
	})
}

func bypassed(until time.Time) func(*Facts) {
	return func(f *Facts) {
		f.Bypass = cluster.Bypass{Override: &spec.Override{State: spec.Bypass, Reason: "drill", Until: until}}
	}
}

func TestRowsUnderTheClusterBypass(t *testing.T) {
	const cause = "cluster-wide bypass: drill"
	on := bypassed(time.Time{})
	checkRows(t, []rowCase{
		{"an open circuit", onPayments, both(on, with(sidecar(open))), "Bypassed 0/1 TFFFF ClusterBypass " + cause, "delete configmap fusebox-bypass"},
		{"forced open", onPayments + "\noverride: {state: Open}", both(on, with(sidecar())), "Bypassed 0/1 TFFFF ClusterBypass " + cause, ""},
		{"forced open by the owner", onPayments, both(on, with(sidecar(func(s *reports.Sidecar) { s.Owner = "b/o" }))), "Bypassed 0/1 TFFFF ClusterBypass " + cause, ""},
		{"access stays", atServer + "\naccess: {allow: [{namespace: a}]}", both(on, targeting(target("a"))), "Bypassed 0/1 TTFFF ClusterBypass " + cause, "but access"},
		{"idle", onPayments, on, "Bypassed 0/0 TFFFF NoCallers " + cause, "No sidecar has called"},
		{"never valid", onPayments, both(on, func(f *Facts) { f.Published, f.Invalid = nil, errors.New("bad") }), "Bypassed 0/0 FFFFF Invalid the latest edit is invalid; " + cause, ""},
		{"an invalid edit to an open circuit", onPayments, both(with(sidecar(open)), func(f *Facts) { f.Invalid = errors.New("bad") }),
			"Open 1/1 FTTFT Enforcing the latest edit is invalid; 9 of 9 slow", ""},
		{"silent", onPayments, both(on, with(sidecar(silent))), "Unknown 0/0 TFUUU SidecarsDisconnected 1 of 1 sidecar went silent; " + cause, ""},
		{"rejected", onPayments, both(on, with(sidecar(rejected))), "Closed 0/1 TTFFF Enforcing 1 of 1 sidecar rejected the rules; " + cause, ""},
		{"expired", onPayments, both(bypassed(now), with(sidecar(open))), "Open 1/1 TTTFT Enforcing 9 of 9 slow", ""},
	})
}

func TestTheClusterBypassAddsNoEventToAPolicy(t *testing.T) {
	facts := factsOf(t, onRoute("Closed"))
	facts.Sidecars = []reports.Sidecar{sidecar(open)}
	decide(t, facts)
	bypassed(time.Time{})(facts)
	if got := decide(t, facts); len(got.Events) > 0 || got.Status.ClusterBypass == "" {
		t.Errorf("at its start: got %+v", got)
	}
	facts.Bypass, facts.Sidecars = cluster.Bypass{}, []reports.Sidecar{sidecar()}
	if got := decide(t, facts); len(got.Events) > 0 || got.Status.ClusterBypass != "" {
		t.Errorf("at its end: got %+v", got)
	}
}
