package targets

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/fusebox-operator/fusebox/proxy/spec"
	"github.com/fusebox-operator/fusebox/proxy/spec/spectest"
)

func directTo(first, count int) map[netip.AddrPort]int {
	connections := map[netip.AddrPort]int{}
	for n := range count {
		connections[address(first+n)] = 2
	}
	return connections
}

func reportIsDue(table *Table) bool {
	select {
	case <-table.ReportChanged():
		return true
	default:
		return false
	}
}

func TestDirectConnectionsCountUnderTheirPolicy(t *testing.T) {
	table := tableListing(t)
	table.SetConnected(true)
	table.SetDirect(directTo(1, 4))
	check(t, len(table.Subscriptions()) == 4, "the addresses are not subscribed to")

	table.Apply(bind(spectest.Smallest(), false, 1, 2))
	table.Apply(spec.Rules{Bindings: []spec.Binding{{Address: address(3), Watched: true}}})
	check(t, table.Report().Policies[0].Direct == 4, "the policy does not count the connections to its two addresses")
	_, captured := table.CapturePlan(nil).Needs[address(3)]
	check(t, captured, "another namespace's Service is not captured")

	table.SetDirect(directTo(1, 4))
	reportIsDue(table)
	table.SetDirect(directTo(1, 9))
	check(t, !reportIsDue(table), "connections with no policy made a report due")
	table.SetDirect(nil)
	check(t, reportIsDue(table) && table.Report().Policies[0].Direct == 0, "their end is not reported")
}

func TestDirectConnectionsCountUnderAHostPolicy(t *testing.T) {
	table, policy := newTable(), spectest.Smallest()
	table.Apply(spec.Rules{Policies: []spec.Policy{policy}, Hosts: []spec.HostBinding{{Host: "api.example.com", Policy: policy.Name}}})
	table.SetHostAddresses([]Host{{Name: "api.example.com", Addresses: []netip.Addr{address(1).Addr()}}})
	table.SetDirect(directTo(1, 2))
	check(t, table.Report().Policies[0].Direct == 2, "the policy does not count the connections to its host alone")
}

func TestDirectAddressesNeverCrowdOutRelayedOnes(t *testing.T) {
	const firstDirect = 10000
	table := newTable()
	table.SetDirect(directTo(firstDirect, spec.MaxSubscriptions))
	check(t, len(table.Subscriptions()) == maxDirectOnly, "the direct addresses do not fill just their share")
	table.SetDirect(directTo(2*firstDirect, 1))
	check(t, slices.Contains(table.Subscriptions(), address(2*firstDirect)), "addresses that are no longer called keep a new one out")
	table.Apply(bind(spectest.Smallest(), false, 2*firstDirect))

	for n := range spec.MaxSubscriptions {
		targetAt(table, n, "")
	}
	table.SetDirect(directTo(firstDirect, 10))
	for n := range spec.MaxSubscriptions {
		check(t, table.destinations[address(n)] != nil, "a relayed address was dropped")
	}
	check(t, len(table.destinations) == spec.MaxSubscriptions, "the table is past its bound")
}
