package targets

import (
	"fmt"
	"log/slog"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/internal/uptime"
	"github.com/fusebox-operator/fusebox/proxy/spec"
	"github.com/fusebox-operator/fusebox/proxy/spec/spectest"
)

// These addresses are only ever keys.
func address(n int) netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, byte(n >> 8), byte(n)}), 80)
}

func newTable() *Table { return NewTable(slog.New(slog.DiscardHandler)) }

func bind(policy spec.Policy, endpoint bool, addresses ...int) spec.Rules {
	rules := spec.Rules{Policies: []spec.Policy{policy}}
	for _, n := range addresses {
		rules.Bindings = append(rules.Bindings,
			spec.Binding{Address: address(n), Policy: policy.Name, Service: "shop/payments", Endpoint: endpoint})
	}
	return rules
}

func targetAt(table *Table, n int, host string) *Target {
	d := table.Open(address(n))
	defer d.Close()
	return d.Target([]byte(host))
}

func targetsIn(table *Table) (n int) {
	for _, p := range table.policies {
		n += len(p.targets)
	}
	return n
}

func check(t *testing.T, ok bool, fault string) {
	t.Helper()
	if !ok {
		t.Fatal(fault)
	}
}

func TestAServicesAddressesShareACircuitAndItsPodsDoNot(t *testing.T) {
	table := newTable()
	table.Apply(bind(spectest.Smallest(), false, 1, 2))
	table.Apply(bind(spectest.Smallest(), true, 3, 4))
	check(t, targetAt(table, 1, "") == targetAt(table, 2, ""), "two ports of a Service have two circuits")
	check(t, targetsIn(table) == 3, "two pods do not have a circuit each")
}

func TestAnEditKeepsCircuitsAndANewUIDDoesNot(t *testing.T) {
	table, policy := newTable(), spectest.Smallest()
	table.Apply(bind(policy, false, 1))
	first := targetAt(table, 1, "")

	policy.Generation, policy.Protocol = 2, spec.ProtocolTCP
	table.Apply(spec.Rules{Policies: []spec.Policy{policy}})
	check(t, targetAt(table, 1, "") == first && first.PerConnection(), "the edit did not reach the same circuit")

	policy.UID = "made-again"
	table.Apply(spec.Rules{Policies: []spec.Policy{policy}})
	again := targetAt(table, 1, "")
	check(t, again != nil && again != first, "a new policy inherited a circuit")

	table.Apply(spec.Rules{Bindings: []spec.Binding{{Address: address(1)}}})
	check(t, len(table.Report().Policies) == 0, "a policy that nothing leads to was kept")
}

func TestRulesThatCannotBeUsedLeaveTheLastGoodOnes(t *testing.T) {
	table, good := newTable(), spectest.Smallest()
	good.Generation = 1
	table.Apply(bind(good, false, 1))
	before := table.Rules()

	bad := spectest.Smallest()
	bad.Generation, bad.Breaker.Probes = 2, 0
	table.Apply(bind(bad, false, 1))
	report := table.Report().Policies[0]
	check(t, report.Generation == 1 && strings.Contains(report.Rejected, "breaker.probes is 0: use 1 to 1000"), fmt.Sprint(report))

	bad.Name = "shop/successor"
	table.Apply(bind(bad, false, 1))
	check(t, reflect.DeepEqual(table.Rules(), before), "the rules in force changed")

	good.Name = bad.Name
	table.Apply(spec.Rules{Policies: []spec.Policy{good}})
	check(t, targetAt(table, 1, "").Handler().Policy() == "shop/successor", "the mended policy is not in force")
	check(t, len(table.Report().Policies) == 1, "the old policy is still reported")
}

func TestSavedRulesRestoreTheSameRules(t *testing.T) {
	table, restarted := newTable(), newTable()
	rules := bind(spectest.Smallest(), true, 1, 2)
	rules.Hosts = []spec.HostBinding{{Host: "example.com", Port: 443, Policy: "shop/payments"}}
	table.Apply(rules)
	restarted.Apply(table.Rules())
	check(t, reflect.DeepEqual(restarted.Rules(), rules) && len(restarted.Subscriptions()) == 2, fmt.Sprint(restarted.Rules()))
}

func TestANewAddressIsAskedFor(t *testing.T) {
	table := newTable()
	table.SetConnected(true)
	opened := make(chan *Destination)
	go func() { opened <- table.Open(address(1)) }()
	<-table.SubscriptionsChanged()
	table.Apply(bind(spectest.Smallest(), false, 1, 2))
	check(t, (<-opened).Target(nil) != nil, "the answer is not in force")
	check(t, len(table.Subscriptions()) == 1, "an answer that nobody asked for became a subscription")

	start := uptime.Now()
	check(t, targetAt(table, 3, "") == nil && uptime.Now()-start >= discoveryWait, "an address with no answer did not wait for one")
}

func TestSubscriptionsExpireOnlyWhenIdleAndConnected(t *testing.T) {
	table := newTable()
	table.Apply(bind(spectest.Smallest(), false, 1))
	targetAt(table, 2, "")
	table.Open(address(3))
	remainingAfter := func(d time.Duration) int {
		table.expire(uptime.Now() + d + time.Second)
		return len(table.Subscriptions())
	}
	check(t, remainingAfter(idleBound) == 3, "one expired while the feed was down")
	table.SetConnected(true)
	check(t, remainingAfter(idleUnbound) == 2 && remainingAfter(idleBound) == 1, "the idle ones did not expire in turn")
	check(t, targetsIn(table) == 0, "a circuit outlived its addresses")
}

func TestAnAddressThatIsDroppedAndDialledAgainIsAskedForAgain(t *testing.T) {
	table := newTable()
	targetAt(table, 1, "")
	table.SetConnected(true)
	table.expire(uptime.Now() + idleBound)
	targetAt(table, 1, "")
	<-table.SubscriptionsChanged()
	check(t, len(table.Subscriptions()) == 0, "it was not seen to go")
	<-table.SubscriptionsChanged()
	check(t, len(table.Subscriptions()) == 1, "it did not come back")
}

func TestACrawlerDoesNotPushOutAPolicy(t *testing.T) {
	table := newTable()
	table.Apply(bind(spectest.Smallest(), false, 0))
	for n := range spec.MaxSubscriptions + 50 {
		targetAt(table, n+1, "")
	}
	subscriptions := table.Subscriptions()
	check(t, len(subscriptions) == spec.MaxSubscriptions, "the bound does not hold")
	check(t, slices.Contains(subscriptions, address(0)), "the address with a policy was dropped")
	check(t, slices.Contains(subscriptions, address(spec.MaxSubscriptions+50)), "the newest address has no place")
}

func TestHosts(t *testing.T) {
	table, wide, exact := newTable(), spectest.Smallest(), spectest.Smallest()
	wide.Name, exact.Name = "shop/wide", "shop/exact"
	table.Apply(spec.Rules{Policies: []spec.Policy{wide, exact}, Hosts: []spec.HostBinding{
		{Host: "tls.example.com", Port: 443, Policy: exact.Name},
		{Host: "api.example.com", Policy: exact.Name},
		{Host: "*.example.com", Policy: wide.Name},
	}})
	table.Apply(bind(spectest.Smallest(), false, 2))
	check(t, targetAt(table, 2, "api.example.com").Handler().Policy() == "shop/payments", "a host policy beat the address's own")
	for host, want := range map[string]string{
		"api.example.com": exact.Name, "API.example.com.:80": exact.Name, "a.b.example.com": wide.Name, "tls.example.com": wide.Name,
		"example.com": "", ".example.com": "", "<b>.example.com": "", "[::1]:80": "", "": "", strings.Repeat("a", 300) + ".example.com": "",
	} {
		if target := targetAt(table, 1, host); target == nil && want != "" || target != nil && target.Handler().Policy() != want {
			t.Errorf("%q leads to %v, want %q", host, target, want)
		}
	}

	for n := range 2 * MaxHostCircuits {
		targetAt(table, 1, fmt.Sprintf("h%d.example.com", n))
	}
	check(t, len(table.policies[wide.Name].targets) == MaxHostCircuits+1, "the bound does not hold")
	check(t, targetAt(table, 1, "late.example.com").ID().Host == "*.example.com", "the overflow does not share a circuit")
	table.expire(uptime.Now() + 2*idleBound)
	check(t, targetAt(table, 1, "late.example.com").ID().Host == "late.example.com", "idle names did not make way")
}

func TestWhatCannotBeEnforcedIsReportedUnderThePolicysOwnUID(t *testing.T) {
	table, policy := newTable(), spectest.Smallest()
	apply := func(uid string, version int, unknown ...string) spec.PolicyReport {
		policy.UID, policy.Generation, policy.Version, policy.Unknown = uid, 1, version, unknown
		table.Apply(bind(policy, false, 1))
		return table.Report().Policies[0]
	}
	report := apply("first", spec.Version+1)
	check(t, report.UID == "first" && report.Generation == 0 && report.Rejected != "",
		"a policy with no good generation is rejected in silence")

	report = apply("first", spec.Version, "hedge", "retry.jitter")
	check(t, report.Generation == 1 && report.Rejected == "" && report.Unknown == "hedge, retry.jitter", "unknown fields are not reported")
	restarted := newTable()
	restarted.Apply(table.Rules())
	check(t, reflect.DeepEqual(restarted.Report(), table.Report()), "a restart forgets them")
	check(t, apply("first", spec.Version).Unknown == "", "they outlast their removal")

	report = apply("made-again", spec.Version+1)
	check(t, report.UID == "made-again" && report.Generation == 0 && report.Rejected != "",
		"a policy that was made again is rejected in silence")
}

func TestASharedTripOpensItsCircuitWhichOutlastsOtherChanges(t *testing.T) {
	table, policy := newTable(), spectest.Smallest()
	policy.Breaker.Shared = true
	table.Apply(spec.Rules{Policies: []spec.Policy{policy}, Hosts: []spec.HostBinding{{Host: "*.example.com", Policy: policy.Name}}})
	target := targetAt(table, 1, "api.example.com")
	use, _ := table.GlobalUsage()
	trip := spec.SharedTrip{Policy: policy.Name, CircuitID: use.Windows[0].CircuitID, Generation: use.Windows[0].Generation,
		Rule: spec.RuleFailurePercent}
	table.ApplyGlobalUpdate(spec.GlobalUpdate{Trips: []spec.SharedTrip{trip}})
	check(t, !target.Closed() && targetAt(table, 1, "other.example.com").Closed(), "the trip did not open just its own circuit")

	table.Apply(spec.Rules{Bindings: []spec.Binding{{Address: address(2)}}})
	check(t, targetAt(table, 1, "api.example.com") == target, "an answer about another address cost a host its circuit")
}

func TestAnAddressThatFindsTheTableFullIsStillUnderItsHostsPolicy(t *testing.T) {
	table, policy := newTable(), spectest.Smallest()
	table.Apply(spec.Rules{Policies: []spec.Policy{policy}, Hosts: []spec.HostBinding{{Host: "example.com", Policy: policy.Name}}})
	for n := range spec.MaxSubscriptions {
		table.Open(address(n))
	}
	check(t, targetAt(table, spec.MaxSubscriptions, "example.com") != nil, "the host's policy does not apply")
	check(t, !slices.Contains(table.Subscriptions(), address(spec.MaxSubscriptions)), "it took the place of an address in use")
}
