package resolve

import (
	"cmp"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

func server(name string, options ...option) Policy {
	p := policy("billing", name, options...)
	p.Server = true
	return p
}

// serving has no address yet.
func serving(name string, inbound ...uint16) Pod {
	return Pod{Namespace: "billing", Name: name, Labels: set{"app": "payments"}, Ports: map[string]uint16{"web": 8080}, Inbound: inbound}
}

func TestWhichServerPolicyHasAPort(t *testing.T) {
	observe := func(p *Policy) { p.Observe = true }
	foreign := policy("shop", "a")
	foreign.Server = true
	for _, c := range []struct {
		name     string
		policies []Policy
		// want lists port:policy:Service, and reach is policy a's ports in the pod, its Rival and its Closer.
		want, reach string
	}{
		{"named and numbered target ports", []Policy{server("a")}, "8080:a:payments 9090:a:payments", "[8080 9090]  "},
		{"target.port is the Service's", []Policy{server("a", port(81))}, "9090:a:payments", "[9090]  "},
		{"a Caller policy neither wins nor conflicts", []Policy{server("a"), policy("billing", "b", older, port(80))}, "8080:a:payments 9090:a:payments", "[8080 9090]  "},
		{"a port beats none", []Policy{server("a", older), server("b", named("http"))}, "8080:b:payments 9090:a:payments", "[9090]  b"},
		{"Enforce beats Observe", []Policy{server("a", observe, port(80)), server("b")}, "8080:b:payments 9090:b:payments", "[]  b"},
		{"a tie across two Services", []Policy{server("a"), server("b", service("headless"), older)}, "8080:a:payments 9090:b:headless", "[8080] b "},
		{"one policy through three Services", []Policy{server("a", everyService)}, "7070:a:portless 8080:a:payments 9090:a:headless", "[7070 8080 9090]  "},
		{"a port that is not captured", []Policy{server("a", service("portless"), port(99))}, "", "[99]  "},
		{"a port's name on a Service with no ports", []Policy{server("a", service("portless"), named("web"))}, "", "[]  "},
		{"no selector", []Policy{server("a", service("manual"))}, "", "[]  "},
		{"another namespace's policy", []Policy{foreign}, "", "[]  "},
	} {
		t.Run(c.name, func(t *testing.T) {
			x := cluster(c.policies...)
			x.DeletePod("billing/old")
			x.DeletePod("billing/new")
			x.SetPod(serving("p", 7070, 8080, 9090))
			var got []string
			for _, b := range x.Inbound("billing/p") {
				got = append(got, strings.ReplaceAll(fmt.Sprintf("%d:%s:%s", b.Port, b.Policy, b.Service), "billing/", ""))
			}
			reach, ports := x.Reach(c.policies[0].Key()), []uint16(nil)
			for _, pod := range reach.Pods {
				ports = append(ports, pod.Ports...)
			}
			if reached := fmt.Sprintf("%v %s %s", ports, reach.Rival, reach.Closer); strings.Join(got, " ") != c.want || reached != c.reach {
				t.Errorf("got %q and %q, want %q and %q", got, reached, c.want, c.reach)
			}
		})
	}
}

func TestAServerPolicyNeverReachesCallers(t *testing.T) {
	forced := server("forced", older, func(p *Policy) { p.ForcedOpen = true })
	own := policy("billing", "own")
	address := netip.MustParseAddrPort("10.96.0.1:80")
	if got := cluster(forced).Bind(checkout, address); got.Policy != "" {
		t.Errorf("alone: got %+v", got)
	}
	if got := cluster(forced, own).Bind(checkout, address); got.Policy != own.Key() || got.Owner != "" || own.MayTie(&forced) {
		t.Errorf("beside a Caller policy: got %+v", got)
	}
}

func TestAChangeConcernsOnlyItsOwnServers(t *testing.T) {
	x := cluster(server("a"))
	x.SetPod(serving("p", 8080))
	for name, change := range map[string]Change{
		"another pod":     x.SetPod(Pod{Namespace: "billing", Name: "job", IPs: ips("10.1.0.9")}),
		"another Service": x.SetService(Service{Namespace: "billing", Name: "more", Selector: set{"app": "payments"}}),
		"a Caller policy": x.SetPolicy(policy("billing", "b")),
	} {
		if len(change.Servers)+len(change.ServerPolicies) > 0 {
			t.Errorf("%s: got %+v", name, change)
		}
	}
	if change := x.SetPolicy(server("a", port(80))); len(change.IPs)+len(change.Clients) > 0 || len(change.Servers) == 0 {
		t.Errorf("a Server policy: got %+v", change)
	}
}

func TestWhoHasAnAddressThatTwoPodsList(t *testing.T) {
	for _, c := range []struct {
		name         string
		older, newer Pod
		want         string
	}{
		{"the older is being deleted", Pod{Terminating: true}, Pod{}, "newer"},
		{"the older has no sandbox", Pod{StaleIPs: true}, Pod{}, "newer"},
		{"the newer has no sandbox", Pod{}, Pod{StaleIPs: true}, "older"},
		{"a lapsed pod succeeds nobody", Pod{Terminating: true}, Pod{StaleIPs: true}, "older"},
		{"they run as one account", Pod{ServiceAccount: "newer"}, Pod{}, "newer"},
		{"nothing tells them apart", Pod{}, Pod{}, ""},
		{"only the newer is being deleted", Pod{}, Pod{Terminating: true}, ""},
		{"both are being deleted", Pod{Terminating: true}, Pod{Terminating: true}, ""},
	} {
		x := NewIndex()
		for age, pod := range []Pod{c.newer, c.older} {
			pod.Namespace, pod.Name, pod.IPs = "shop", []string{"newer", "older"}[age], ips("10.1.0.1", "fd01::1")
			pod.ServiceAccount, pod.Created = cmp.Or(pod.ServiceAccount, pod.Name), time.Unix(int64(100-age), 0)
			x.SetPod(pod)
		}
		want := spec.Caller{}
		if c.want != "" {
			want = spec.Caller{Namespace: "shop", ServiceAccount: c.want}
		}
		for _, ip := range ips("10.1.0.1", "fd01::1") {
			if got := x.Identify(ip); got != want {
				t.Errorf("%s: %s is %+v", c.name, ip, got)
			}
		}
	}
}
